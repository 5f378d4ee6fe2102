<?xml version="1.0" encoding="UTF-8"?>
<!-- The development cluster. scripts/cluster fills in each @name@, and picks a free port for each @port.name@. -->
<configuration>
  <property><name>fs.defaultFS</name><value>hdfs://localhost:@port.nn1@</value></property>
  <property><name>hadoop.tmp.dir</name><value>@home@/data</value></property>

  <!-- A DataNode sends packets of this size to readers. Most clusters raise it so, from 4 KiB. -->
  <property><name>io.file.buffer.size</name><value>131072</value></property>

  <!-- Notice a daemon that has come up, or gone, in moments. -->
  <property><name>ipc.client.connect.retry.interval</name><value>200</value></property>
</configuration>
