<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the jars that ../install fetches: Camunda's client alone, never its broker. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>fastapi-zeebe</groupId>
  <artifactId>java-client-test</artifactId>
  <version>0</version>
  <packaging>pom</packaging>
  <dependencies>
    <dependency>
      <groupId>io.camunda</groupId>
      <artifactId>camunda-client-java</artifactId>
      <version>8.9.0</version>
    </dependency>
  </dependencies>
</project>
