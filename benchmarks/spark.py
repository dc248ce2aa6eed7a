"""Run the SQL export's tests on Spark, in local mode on loopback. Requires pyspark and Java 17.

python benchmarks/spark.py [PYTEST ARGUMENTS]
"""

import os
import sys
from pathlib import Path

import pytest

TEST_FILE = Path(__file__).parents[1] / "tests" / "export" / "test_sql.py"

if __name__ == "__main__":
    os.environ["NBMAGIC_SQL_ENGINES"] = "spark"
    # pyspark emits warnings, which the test suite treats as errors.
    sys.exit(pytest.main([str(TEST_FILE), "-k", "spark", "-W", "ignore", *sys.argv[1:]]))
