"""The description of the routes, which /docs and the web page are made from."""
