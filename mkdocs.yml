site_name: rmcore
site_description: Find the root of a function that can only be observed with noise
site_dir: build/site
use_directory_urls: false  # so that the pages also open from the disk
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
hooks: [docs/site.py]
exclude_docs: site.py
not_in_nav: /source/
extra_css: [site.css]

nav:
  - Home: index.md
  - Tutorials:
      - tutorials/sample-size.md
      - tutorials/staffing.md
      - tutorials/step-size.md
      - tutorials/laboratory.md
      - tutorials/external-program.md
      - tutorials/epidemic.md
      - tutorials/reinforcement-learning.md
  - Methods:
      - solve.md
      - systems.md
      - calibrate.md
      - long-runs.md
      - solve-method.md
      - robbins-monro.md
      - newton.md
      - means.md
  - Reference:
      - api.md
      - reference.md
      - cpp.md
      - speed.md
      - migrating.md
      - changelog.md
  - Development:
      - architecture.md
      - development.md

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy, toc.follow]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/site.py]
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_bases: false
            show_labels: false
            inherited_members: true
            members_order: source
            filters: ["!^_"]
            merge_init_into_class: true
            separate_signature: true
            line_length: 80
            docstring_section_style: list
