<?xml version="1.0" encoding="UTF-8"?>
<!-- The development cluster's YARN. Each NodeManager gets its addresses and folders on its command line. -->
<configuration>
  <property><name>yarn.resourcemanager.hostname</name><value>localhost</value></property>
  <property><name>yarn.resourcemanager.address</name><value>localhost:@port.rm@</value></property>
  <property><name>yarn.resourcemanager.scheduler.address</name><value>localhost:@port.rm-scheduler@</value></property>
  <property>
    <name>yarn.resourcemanager.resource-tracker.address</name>
    <value>localhost:@port.rm-tracker@</value>
  </property>
  <property><name>yarn.resourcemanager.admin.address</name><value>localhost:@port.rm-admin@</value></property>
  <property><name>yarn.resourcemanager.webapp.address</name><value>localhost:@port.rm-http@</value></property>

  <!-- Containers are placed by memory alone, as is YARN's default, and killed when they use more than they asked for. -->
  <property><name>yarn.nodemanager.resource.memory-mb</name><value>@worker_megabytes@</value></property>
  <property><name>yarn.nodemanager.resource.cpu-vcores</name><value>@vcores@</value></property>
  <property><name>yarn.scheduler.minimum-allocation-mb</name><value>128</value></property>
  <property><name>yarn.scheduler.maximum-allocation-mb</name><value>@worker_megabytes@</value></property>
  <property><name>yarn.scheduler.maximum-allocation-vcores</name><value>@vcores@</value></property>
  <property><name>yarn.nodemanager.pmem-check-enabled</name><value>true</value></property>
  <property><name>yarn.nodemanager.vmem-check-enabled</name><value>false</value></property>
  <property><name>yarn.nodemanager.resource-monitor.interval-ms</name><value>1000</value></property>

  <!-- A developer's disk is often nearly full. -->
  <property>
    <name>yarn.nodemanager.disk-health-checker.max-disk-utilization-per-disk-percentage</name>
    <value>99</value>
  </property>

  <!-- Containers are handed out on heartbeats, and a silent worker is given up after 15 s instead of 10 minutes. -->
  <property><name>yarn.resourcemanager.nodemanagers.heartbeat-interval-ms</name><value>200</value></property>
  <property><name>yarn.nm.liveness-monitor.expiry-interval-ms</name><value>15000</value></property>
  <property><name>yarn.resourcemanager.connect.retry-interval.ms</name><value>500</value></property>
  <property><name>yarn.resourcemanager.connect.max-wait.ms</name><value>60000</value></property>
  <property><name>yarn.client.nodemanager-connect.retry-interval-ms</name><value>500</value></property>
  <property><name>yarn.client.nodemanager-connect.max-wait-ms</name><value>5000</value></property>

  <!-- There is no Hadoop installation, and containers inherit nothing from the shell that started the cluster. -->
  <property><name>yarn.application.classpath</name><value>@classpath@</value></property>
  <property><name>yarn.nodemanager.env-whitelist</name><value>JAVA_HOME,PATH,LANG,TZ,SPARK_LOCAL_IP</value></property>
  <property><name>yarn.nodemanager.admin-env.JAVA_TOOL_OPTIONS</name><value>@java_options@</value></property>
</configuration>
