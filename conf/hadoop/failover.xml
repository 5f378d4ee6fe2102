<?xml version="1.0" encoding="UTF-8"?>
<!-- A pair of NameNodes that share a folder of edits. -->
<configuration>
  <property><name>fs.defaultFS</name><value>hdfs://pair</value></property>
  <property><name>dfs.nameservices</name><value>pair</value></property>
  <property><name>dfs.ha.namenodes.pair</name><value>nn1,nn2</value></property>
  <property><name>dfs.namenode.rpc-address.pair.nn1</name><value>localhost:@port.nn1@</value></property>
  <property><name>dfs.namenode.rpc-address.pair.nn2</name><value>localhost:@port.nn2@</value></property>
  <property><name>dfs.namenode.http-address.pair.nn1</name><value>localhost:@port.nn1-http@</value></property>
  <property><name>dfs.namenode.http-address.pair.nn2</name><value>localhost:@port.nn2-http@</value></property>
  <property><name>dfs.namenode.shared.edits.dir</name><value>file://@home@/data/edits</value></property>
  <property>
    <name>dfs.client.failover.proxy.provider.pair</name>
    <value>org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider</value>
  </property>
  <property><name>dfs.ha.fencing.methods</name><value>shell(true)</value></property>
</configuration>
