site_name: fastapi_zeebe
site_description: Camunda 8 job workers inside a FastAPI service

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: teal
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: teal

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            inherited_members: true
            members_order: source
            separate_signature: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_signature_annotations: true
            show_source: false
            filters: ["!^_"]
            docstring_options: { warn_missing_types: false }

markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true }

validation:
  nav: { omitted_files: warn }
  links: { anchors: warn }

nav:
  - index.md
  - quickstart.md
  - dev.md
  - Write:
      - handlers.md
      - listeners.md
      - agents.md
      - cpu-heavy-jobs.md
      - client.md
      - user-tasks.md
      - documents.md
      - migration.md
      - database.md
      - events.md
  - Guarantees:
      - delivery.md
      - shutdown.md
  - Test:
      - testing.md
      - contract.md
      - scaffolding.md
      - engine.md
      - feel.md
      - conformance.md
  - Run:
      - deployment.md
      - worker-only.md
      - security.md
      - limits.md
      - overload.md
      - streaming.md
      - admin.md
      - tracing.md
      - metrics.md
      - logs.md
      - performance.md
      - runbook.md
  - Move:
      - moving-from-other-clients.md
      - camunda7.md
      - moving-from-7-to-8.md
  - Reference:
      - settings.md
      - cli.md
      - reference.md
      - architecture.md
