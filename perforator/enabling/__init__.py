"""What `perforator enable` and `perforator disable` change on a host, a file for each part."""
