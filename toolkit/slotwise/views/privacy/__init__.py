"""Reports without the site's names: the inputs are renamed, and the report is made from those."""
