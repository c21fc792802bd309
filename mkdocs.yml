site_name: safeview
exclude_docs: "*.py"
theme:
  name: readthedocs
  highlightjs: false
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Guides:
      - In CI, without a GPU: ci.md
      - CUDA C++ and Triton: cpp-and-triton.md
      - Debugging a fault: causes.md
      - Notebooks: notebooks.md
      - Coming from MUDA and Thrust: porting.md
  - Reference:
      - The kinds of fault: faults.md
      - Commands and settings: whole-programs.md
      - API: api.md
      - Containers: containers.md
      - Algorithms: thrust.md
      - Bounds checks: checks.md
      - Unwritten memory, races and NaNs: optional-checks.md
      - Barriers, streams and freed memory: order.md
      - Reports: reports.md
      - Without a GPU: without-a-gpu.md
      - Compilers: compilers.md
      - The disk cache: cache.md
      - Limits: limits.md
  - Background:
      - Performance: performance.md
      - Proofs at launch: proofs.md
      - Internals: internals.md
