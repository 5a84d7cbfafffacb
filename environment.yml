# From this folder: conda env create -f environment.yml
name: mixlib
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - distributed
  - editables
  - filelock>=4
  - hatchling>=1.27
  - ipykernel>=7
  - ipywidgets>=8.1
  - jinja2>=3.1
  - joblib>=1.6
  - jupyter-server-mathjax>=0.2.6
  - jupyterlab>=4.4
  - matplotlib-base>=3.11
  - mypy
  - myst-nb>=1.3
  - nbval>=0.11
  - numba>=0.68
  - numpy>=2.4
  - openpyxl
  - pandas>=3
  - papermill>=2.7
  - pytest>=9,<10
  - python-calamine>=0.6
  - ruff
  - scikit-learn>=1.9
  - scipy>=1.17
  - skops>=0.13
  - sphinx>=8.2
  - threadpoolctl>=3.6
  - tqdm>=4.70
  - pip
  - pip:
      - furo>=2025.12
      - --editable .
