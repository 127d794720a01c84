site_name: gaussmix
site_description: Gaussian mixture models that are right by default and fast.
strict: true
use_directory_urls: false  # so that the built pages also open from disk
theme:
  name: readthedocs
  highlightjs: false
extra_css: [site.css]
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Start: index.md
  - methods.md
  - em.md
  - switching.md
  - command-line.md
  - large-data.md
  - gpu.md
  - api.md
  - file-formats.md
  - benchmarks.md
  - architecture.md
