"""`mixlib site`: the README, the manual, the API and the notebooks, as pages that need no network.

pages      gathers Sphinx's sources, laid out as in a clone so that their links need no change
build      runs Sphinx with the settings in docs/conf.py, and checks the links
"""
