"""`jaxdgp choose`: from several sites' data to one model that can be deployed."""
