site_name: gaussmix
site_description: Gaussian mixture models that are right by default and fast.
strict: true
use_directory_urls: false  # so that the built pages also open from disk
theme:
  name: readthedocs
  highlightjs: false
extra_css: [site.css]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            # The source is read, not imported, and scikit-learn's is not, so only our own base class adds members.
            inherited_members: true
            filters: ["!^_"]
            members_order: source
            merge_init_into_class: true
            heading_level: 3
            show_root_heading: true
            show_root_full_path: true
            separate_signature: true
            show_bases: false
            show_source: false
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Start: index.md
  - em.md
  - reporting.md
  - many-fits.md
  - known.md
  - classifier.md
  - bayes.md
  - methods.md
  - switching.md
  - command-line.md
  - large-data.md
  - gpu.md
  - api.md
  - file-formats.md
  - benchmarks.md
  - architecture.md
