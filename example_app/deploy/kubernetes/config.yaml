# What is secret is in the Secret `orders`, which docs/howto/deployment.md shows how to make.
apiVersion: v1
kind: ConfigMap
metadata:
  name: orders
data:
  ZEEBE_REST_ADDRESS: http://camunda-zeebe-gateway.camunda:8080
  ZEEBE_OAUTH_URL: https://login.example.com/realms/camunda-platform/protocol/openid-connect/token
  ZEEBE_TOKEN_AUDIENCE: orchestration-api
  ZEEBE_CLIENT_ID: orders
  ZEEBE_CLIENT_SECRET_FILE: /secrets/client-secret
  ZEEBE_DRAIN_TIMEOUT: "20"
  ZEEBE_SHUTDOWN_DELAY: "5"
