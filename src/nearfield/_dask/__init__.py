"""All that is lazy or distributed. Dask is imported only once one of its arrays arrives."""
