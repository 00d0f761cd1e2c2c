"""One file per format, each giving the same records."""
