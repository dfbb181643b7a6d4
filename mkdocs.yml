site_name: Edgewise
site_description: A C++ engine under graph neural networks in PyTorch
site_dir: build/site
use_directory_urls: false  # so that the pages open from the disk

theme:
  name: readthedocs
  highlightjs: false  # It would come from the network; Pygments colours the code instead.

nav:
  - index.md
  - Speed up a script:
      - install.md
      - running.md
      - gains.md
      - troubleshooting.md
  - Use your own files:
      - jobs.md
      - files.md
      - training.md
      - store.md
      - distributed.md
  - Write layers:
      - writing-layers.md
      - compile.md
      - tutorials.md
  - Reference:
      - status.md
      - layers.md
      - messages.md
      - rows.md
      - programs.md
      - pyg-utilities.md
      - loaders.md
      - standins.md
      - operators.md
      - utilities.md
      - devices.md
      - cuda.md
      - gaudi.md
      - api.md
      - cpp.md
      - benchmarks.md
      - benchmark-cases.md
  - For contributors:
      - development.md
      - gpu-run.md
      - architecture.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.highlight:
      noclasses: true
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [python]
          options:
            allow_inspection: false  # The sources are only read, so nothing need be built.
            docstring_section_style: list
            filters: ["!^_", "^__(add|matmul)__$"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_signature_annotations: true
            show_source: false
