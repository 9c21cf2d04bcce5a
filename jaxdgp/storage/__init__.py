"""Files of a work folder, on a disk or in a bucket."""
