site_name: Harbor manual
theme:
  name: material
  font: false
plugins: []
markdown_extensions:
  - pymdownx.superfences
  - pymdownx.tabbed:
      alternate_style: true
