<?xml version="1.0" encoding="UTF-8"?>
<!-- Hadoop's examples run in one local process, unless mapreduce.xml is laid over this file. -->
<configuration>
  <property><name>mapreduce.framework.name</name><value>local</value></property>
  <property><name>mapreduce.application.classpath</name><value>@classpath@</value></property>
  <property><name>mapreduce.client.completion.pollinterval</name><value>200</value></property>
</configuration>
