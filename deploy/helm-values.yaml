# Values for Dagster's Helm chart. Replace the image, store and database; docs/deploying.md has the rest.
dagster-user-deployments:
  enabled: true
  deployments:
    - &location
      name: callisto
      image: &image
        repository: registry.example.com/callisto
        tag: "0.1.0"
        pullPolicy: IfNotPresent
      # callisto_dagster.definitions keeps a refresh in one pod, which is quicker for all but large estates.
      codeServerArgs: ["--module-name", "kubernetes_definitions"]
      port: 3030
      includeConfigInLaunchedRuns:
        enabled: true
      env:
        - name: CALLISTO_HOME
          value: s3://acme-callisto/prod
        - name: CALLISTO_DAGSTER_URL
          value: http://dagster-dagster-webserver:3000
      envSecrets:
        - name: callisto
      volumes:
        - name: config
          configMap:
            name: callisto
      volumeMounts:
        - name: config
          mountPath: /etc/callisto
          readOnly: true
    - <<: *location
      name: estate
      # Unlike dagsterApiGrpcArgs, this lets the sensor reload the estate with no new pod.
      codeServerArgs: ["--module-name", "callisto_dagster.defs.estate.location"]

# The same image, so that every process has one version of Dagster.
dagsterWebserver:
  image: *image
  # The server binds the service's port. The chart's own is 80, which the image's user may not bind.
  service:
    port: &port 3000
  readinessProbe:
    httpGet:
      port: *port
dagsterDaemon:
  image: *image

runLauncher:
  type: K8sRunLauncher

postgresql:
  enabled: false
  postgresqlHost: postgres.example.com
  postgresqlUsername: dagster
  postgresqlDatabase: dagster
  # Without the driver's name, SQLAlchemy 2.1 looks for one that Dagster lacks.
  postgresqlScheme: postgresql+psycopg2

# The password comes from the secret dagster-postgresql-secret, in place of the chart's default.
generatePostgresqlPasswordSecret: false

telemetry:
  enabled: false
