"""Hive's own readers, which come with Spark, and the other Java readers that the tests judge outputs by."""


def hive_rows(spark, path, columns):
    """The rows of a Parquet file as text. `columns` maps names to Hive's types."""
    jvm = spark.sparkContext._jvm
    hadoop, hive = jvm.org.apache.hadoop, jvm.org.apache.hadoop.hive
    conf = hadoop.mapred.JobConf()
    conf.set("columns", ",".join(columns))
    conf.set("columns.types", ":".join(columns.values()))
    no_hosts = spark.sparkContext._gateway.new_array(jvm.java.lang.String, 0)
    split = hadoop.mapred.FileSplit(hadoop.fs.Path(path.as_uri()), 0, path.stat().st_size, no_hosts)
    reader = hive.ql.io.parquet.MapredParquetInputFormat().getRecordReader(split, conf, hadoop.mapred.Reporter.NULL)
    names, kinds = jvm.java.util.ArrayList(list(columns)), hive.serde2.typeinfo
    row_type = kinds.TypeInfoFactory.getStructTypeInfo(
        names, kinds.TypeInfoUtils.getTypeInfosFromTypeString(":".join(columns.values()))
    )
    inspector = hive.ql.io.parquet.serde.ArrayWritableObjectInspector(row_type)
    value, rows = reader.createValue(), []
    while reader.next(None, value):
        rows.append(hive.serde2.SerDeUtils.getJSONString(value, inspector))
    reader.close()
    return rows


def java_orc(spark, path):
    jvm = spark.sparkContext._jvm
    options = jvm.org.apache.orc.OrcFile.readerOptions(jvm.org.apache.hadoop.conf.Configuration())
    return jvm.org.apache.orc.OrcFile.createReader(jvm.org.apache.hadoop.fs.Path(path.as_uri()), options)
