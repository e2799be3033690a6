"""The make targets that rewrite files of the checkout: stored outputs, figures in the docs, and the site."""
