site_name: Vestige
strict: true
use_directory_urls: false # so that the site also opens from a folder
theme: {name: readthedocs, highlightjs: false} # the highlighter would be loaded from another host
hooks: [manual/site.py]
validation: {omitted_files: warn, unrecognized_links: warn, anchors: warn}
nav:
  - Home: index.md
  - Tutorials: [tutorials/audit.md, tutorials/deletion.md, tutorials/compare.md]
  - Your own agent: [audit.md, people.md, protect.md, defences.md, forget.md, history.md, agents.md, datasets.md, limits.md]
  - Research: [configuration.md, your-own.md, sweeps.md, unlearning.md, rllib.md, cluster.md]
  - Results: [results/real-people.md, results/papers.md, results/speed.md]
  - How it works: [training.md, attacks.md, dp-sgd.md, deletion-evidence.md, statistics.md, methods.md, architecture.md]
  - Reference: [glossary.md, reference/commands.md, reference/settings.md, reference/python.md, formats.md, result-keys.md]
