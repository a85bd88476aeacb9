# conda env create -f environment.yml, from this folder
name: slotwise
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - altair>=6.3
  - anywidget>=0.11
  - beautifulsoup4>=4.13
  - ipywidgets>=8.1.9
  - jupyterlab>=4.6
  - lark>=1.2
  - numba>=0.68,<0.69
  - numpy>=2.0
  - openpyxl>=3.1
  - pandas>=3.0
  - pyarrow>=21
  - rich>=13.9
  - sympy>=1.14
  - typer>=0.20
  - vl-convert-python>=1.9
  - voila>=0.5.11
  - pip
  - pip:
      - .  # This also brings dukpy, pcre2, typst, z3-solver and ziamath.
