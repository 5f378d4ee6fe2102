<?xml version="1.0" encoding="UTF-8"?>
<!-- MapReduce on YARN. Its shuffle handler and application master listen on every interface. -->
<configuration>
  <property><name>mapreduce.framework.name</name><value>yarn</value></property>
  <property><name>yarn.nodemanager.aux-services</name><value>mapreduce_shuffle</value></property>
  <property><name>mapreduce.shuffle.port</name><value>0</value></property>
</configuration>
