# The estate is a location of its own, so that runs and sensors never pay for loading it.
load_from:
  - python_module:
      module_name: callisto_dagster.definitions
      location_name: callisto
  - python_module:
      module_name: callisto_dagster.defs.estate.location
      location_name: estate
