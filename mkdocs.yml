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
  - tutorial.md
  - howto/dev.md
  - Write:
      - howto/handlers.md
      - howto/listeners.md
      - howto/agents.md
      - howto/cpu-heavy-jobs.md
      - reference/client.md
      - howto/user-tasks.md
      - howto/documents.md
      - howto/migration.md
      - howto/database.md
      - howto/events.md
  - Guarantees:
      - reference/delivery.md
      - reference/shutdown.md
  - Test:
      - howto/testing.md
      - howto/contract.md
      - howto/scaffolding.md
      - reference/engine.md
      - reference/feel.md
      - howto/conformance.md
  - Run:
      - howto/deployment.md
      - howto/worker-only.md
      - howto/security.md
      - howto/limits.md
      - howto/overload.md
      - howto/streaming.md
      - howto/admin.md
      - howto/tracing.md
      - howto/metrics.md
      - howto/logs.md
      - performance.md
      - howto/runbook.md
  - Move:
      - howto/moving-from-other-clients.md
      - reference/camunda7.md
      - howto/moving-from-7-to-8.md
  - Reference:
      - reference/settings.md
      - reference/cli.md
      - reference/api.md
      - architecture.md
