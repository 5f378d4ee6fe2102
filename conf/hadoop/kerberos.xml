<?xml version="1.0" encoding="UTF-8"?>
<!-- Kerberos on every daemon. -->
<configuration>
  <property><name>hadoop.security.authentication</name><value>kerberos</value></property>
  <property><name>hadoop.http.authentication.type</name><value>kerberos</value></property>
  <property>
    <name>hadoop.http.filter.initializers</name>
    <value>org.apache.hadoop.security.AuthenticationFilterInitializer</value>
  </property>
  <property><name>hadoop.kms.authentication.type</name><value>kerberos</value></property>
  <property><name>dfs.block.access.token.enable</name><value>true</value></property>
  <property><name>dfs.data.transfer.protection</name><value>authentication</value></property>
  <property><name>yarn.nodemanager.admin-env.KRB5_CONFIG</name><value>@home@/kerberos/krb5.conf</value></property>

  <!-- Otherwise a DataNode asks for privileged ports or TLS certificates. -->
  <property><name>ignore.secure.ports.for.testing</name><value>true</value></property>

  <property><name>dfs.namenode.kerberos.principal</name><value>hdfs/localhost@DEV.TEST</value></property>
  <property><name>dfs.namenode.keytab.file</name><value>@home@/kerberos/services.keytab</value></property>
  <property><name>dfs.datanode.kerberos.principal</name><value>hdfs/localhost@DEV.TEST</value></property>
  <property><name>dfs.datanode.keytab.file</name><value>@home@/kerberos/services.keytab</value></property>
  <property><name>dfs.web.authentication.kerberos.principal</name><value>HTTP/localhost@DEV.TEST</value></property>
  <property><name>dfs.web.authentication.kerberos.keytab</name><value>@home@/kerberos/services.keytab</value></property>
  <property><name>hadoop.http.authentication.kerberos.principal</name><value>HTTP/localhost@DEV.TEST</value></property>
  <property>
    <name>hadoop.http.authentication.kerberos.keytab</name>
    <value>@home@/kerberos/services.keytab</value>
  </property>
  <property><name>hadoop.kms.authentication.kerberos.principal</name><value>HTTP/localhost@DEV.TEST</value></property>
  <property>
    <name>hadoop.kms.authentication.kerberos.keytab</name>
    <value>@home@/kerberos/services.keytab</value>
  </property>
  <property><name>yarn.resourcemanager.principal</name><value>yarn/localhost@DEV.TEST</value></property>
  <property><name>yarn.resourcemanager.keytab</name><value>@home@/kerberos/services.keytab</value></property>
  <property><name>yarn.nodemanager.principal</name><value>yarn/localhost@DEV.TEST</value></property>
  <property><name>yarn.nodemanager.keytab</name><value>@home@/kerberos/services.keytab</value></property>
</configuration>
