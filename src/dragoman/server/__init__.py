"""LibreTranslate's API and a web page, in front of one or more models. `app.py` lists the routes."""
