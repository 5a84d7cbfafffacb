"""`mixlib site`: the README, the manual, the API and the notebooks, as pages that need no network.

pages      gathers Sphinx's sources, laid out as in a clone so that their links need no change
conf       Sphinx's settings
build      runs Sphinx, and checks the links
"""
