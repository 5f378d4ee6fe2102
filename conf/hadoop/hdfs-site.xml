<?xml version="1.0" encoding="UTF-8"?>
<!-- The development cluster's HDFS. Each DataNode gets its addresses and folder on its command line. -->
<configuration>
  <property><name>dfs.namenode.http-address</name><value>localhost:@port.nn1-http@</value></property>
  <property><name>dfs.replication</name><value>@workers@</value></property>
  <property><name>dfs.datanode.http.internal-proxy.port</name><value>0</value></property>

  <!-- Start at once, though a worker has no name in DNS. -->
  <property><name>dfs.namenode.safemode.extension</name><value>0</value></property>
  <property><name>dfs.namenode.datanode.registration.ip-hostname-check</name><value>false</value></property>
  <property><name>dfs.heartbeat.interval</name><value>1</value></property>

  <!-- Let tests make files of many small blocks. -->
  <property><name>dfs.namenode.fs-limits.min-block-size</name><value>65536</value></property>

  <!-- No background reading while a benchmark runs. -->
  <property><name>dfs.datanode.scan.period.hours</name><value>-1</value></property>
</configuration>
