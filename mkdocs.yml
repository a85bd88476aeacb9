site_name: Slotwise
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false  # It would come from the internet.
extra_css: [site.css]
hooks: [docs/references.py]
exclude_docs: "*.py"
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Start: [index.md, recipes.md]
  - Read your pool: [site.md, inputs.md, machines.md]
  - Find what is wrong: [diagnose.md, check.md]
  - Try a change: [explorer.md, studies.md]
  - Act on it: [formats.md, advice.md, rollout.md, verify.md]
  - Judge the model: [trust.md, sharing.md, performance.md]
  - Look it up: [command.md, api.md, knobs.md, findings.md, ledger.md, glossary.md]
  - Contribute: [development.md]
