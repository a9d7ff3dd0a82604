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
  - Overview: index.md
  - tutorial.md
  - concepts.md
  - Work jobs:
      - howto/handlers.md
      - howto/dependencies.md
      - howto/failures.md
      - howto/listeners.md
      - howto/cpu-heavy-jobs.md
      - howto/streaming.md
      - howto/agents.md
  - Drive processes:
      - howto/start-processes.md
      - howto/user-tasks.md
      - howto/documents.md
      - howto/migration.md
      - howto/database.md
      - howto/events.md
  - Develop and test:
      - howto/dev.md
      - howto/testing.md
      - howto/mocks.md
      - howto/contract.md
      - howto/scaffolding.md
      - howto/conformance.md
  - Run in production:
      - howto/security.md
      - howto/deployment.md
      - howto/worker-only.md
      - howto/limits.md
      - howto/fencing.md
      - howto/observability.md
      - howto/admin.md
      - howto/runbook.md
      - performance.md
  - Move here:
      - howto/moving-from-other-clients.md
      - howto/moving-from-7-to-8.md
  - Reference:
      - reference/settings.md
      - reference/variables.md
      - reference/delivery.md
      - reference/shutdown.md
      - reference/client.md
      - reference/inbox-outbox.md
      - reference/cli.md
      - reference/camunda7.md
      - reference/engine.md
      - reference/feel.md
      - reference/api.md
      - architecture.md
