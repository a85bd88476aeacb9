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
  - index.md
  - site.md
  - recipes.md
  - explorer.md
  - studies.md
  - diagnose.md
  - advice.md
  - rollout.md
  - verify.md
  - sharing.md
  - ledger.md
  - glossary.md
  - inputs.md
  - machines.md
  - formats.md
  - trust.md
  - performance.md
  - development.md
  - Reference: [api.md, command.md, knobs.md, findings.md]
