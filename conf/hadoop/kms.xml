<?xml version="1.0" encoding="UTF-8"?>
<!-- A key server, for encryption zones. -->
<configuration>
  <property><name>hadoop.security.key.provider.path</name><value>kms://http@localhost:@port.kms@/kms</value></property>
  <property><name>hadoop.kms.http.host</name><value>localhost</value></property>
  <property><name>hadoop.kms.http.port</name><value>@port.kms@</value></property>
  <property><name>hadoop.kms.key.provider.uri</name><value>jceks://file@@home@/data/keys.jceks</value></property>
  <property><name>default.key.acl.MANAGEMENT</name><value>*</value></property>
  <property><name>default.key.acl.GENERATE_EEK</name><value>*</value></property>
  <property><name>default.key.acl.DECRYPT_EEK</name><value>*</value></property>
  <property><name>default.key.acl.READ</name><value>*</value></property>

  <!-- Behind WebHDFS, a DataNode decrypts in the user's name. -->
  <property><name>hadoop.kms.proxyuser.hdfs.users</name><value>*</value></property>
  <property><name>hadoop.kms.proxyuser.hdfs.hosts</name><value>*</value></property>
</configuration>
