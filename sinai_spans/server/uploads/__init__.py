"""Files that are sent to the server. Each is read for one request, and then forgotten."""
