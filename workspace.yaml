# For `dagster dev` in the checkout. `ksp up` writes its own, with the user's code locations.
load_from:
  - python_module:
      module_name: ksp_pipeline.defs.definitions
      location_name: ksp
