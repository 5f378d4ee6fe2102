"""Local files, HDFS and WebHDFS behind one small protocol."""
