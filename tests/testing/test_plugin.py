import subprocess
import sys

from partitioners.testing.plugin import local_spark as local_spark


def test_the_plugin_loads_no_library():
    program = "import sys, partitioners.testing.plugin; print({'pyspark', 'numpy', 'pyarrow'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"


def test_a_session_that_is_running_is_shared(spark, local_spark):
    assert local_spark is spark
