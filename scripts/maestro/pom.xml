<?xml version="1.0" encoding="UTF-8"?>
<!-- Names the release of Maestro that serves as the oracle. Maven only fetches it; scripts/maestro/oracle compiles. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>tapproof</groupId>
  <artifactId>maestro-oracle</artifactId>
  <version>0</version>
  <properties>
    <maestro.version>2.10.0</maestro.version>
  </properties>
  <!-- Of two wanted versions, Maestro's own build takes the higher, and Maven the nearer. -->
  <dependencyManagement>
    <dependencies>
      <dependency>
        <groupId>com.squareup.okio</groupId>
        <artifactId>okio</artifactId>
        <version>3.16.2</version>
      </dependency>
      <dependency>
        <groupId>org.jetbrains.kotlin</groupId>
        <artifactId>kotlin-reflect</artifactId>
        <version>2.2.0</version>
      </dependency>
    </dependencies>
  </dependencyManagement>
  <dependencies>
    <dependency>
      <groupId>dev.mobile</groupId>
      <artifactId>maestro-orchestra</artifactId>
      <version>${maestro.version}</version>
      <exclusions>
        <exclusion>
          <groupId>org.graalvm.js</groupId>
          <artifactId>js</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <dependency>
      <groupId>dev.mobile</groupId>
      <artifactId>maestro-client</artifactId>
      <version>${maestro.version}</version>
      <exclusions>
        <exclusion>
          <groupId>org.graalvm.js</groupId>
          <artifactId>js</artifactId>
        </exclusion>
      </exclusions>
    </dependency>
    <!-- Maestro asks for `js` as a jar, which does not exist. This is the same engine, under an open licence. -->
    <dependency>
      <groupId>org.graalvm.js</groupId>
      <artifactId>js-community</artifactId>
      <version>24.2.0</version>
      <type>pom</type>
    </dependency>
  </dependencies>
</project>
