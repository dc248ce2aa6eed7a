"""SQL engines as functions (frame, table name, query) -> result in row order.

The tests use them too.
"""

import datetime as dt
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from secrets import token_hex

import pandas as pd

Engine = Callable[[pd.DataFrame, str, str], pd.DataFrame]
POSTGRES_TYPES = {"b": "boolean", "i": "bigint", "u": "bigint", "f": "float8", "M": "timestamp"}
MYSQL_TYPES = {"b": "boolean", "i": "bigint", "u": "bigint", "f": "double", "M": "datetime(6)"}
SPARK_TYPES = {"b": "boolean", "i": "bigint", "u": "bigint", "f": "double", "M": "timestamp_ntz"}
STARTUP_TIMEOUT_SECONDS = 60


def query_duckdb(frame: pd.DataFrame, table: str, query: str) -> pd.DataFrame:
    import duckdb

    with duckdb.connect(config={"threads": 1}) as connection:
        connection.register(table, frame)
        return connection.execute(query).df()


def query_sqlite(frame: pd.DataFrame, table: str, query: str) -> pd.DataFrame:
    with closing(sqlite3.connect(":memory:")) as connection:
        frame.to_sql(table, connection, index=False)
        return pd.read_sql(query, connection)


def find_postgres_binaries() -> Path | None:
    """Return the bin directory of Debian's newest PostgreSQL, or None."""
    return max((x.parent for x in Path("/usr/lib/postgresql").glob("*/bin/initdb")), default=None)


@contextmanager
def start_postgres() -> Iterator[Engine]:
    """Run a temporary password-protected server on loopback, and yield its engine."""
    import psycopg

    bin_directory, password = find_postgres_binaries(), token_hex()
    user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL does not run as root
    port = _find_free_port()
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        Path(directory, "password").write_text(password)
        if user:
            for path in (directory, Path(directory, "password")):
                shutil.chown(path, user)
        run = partial(subprocess.run, check=True, capture_output=True, user=user, cwd=directory)
        init_arguments = ["-U", "tester", "-A", "scram-sha-256", "--pwfile=password", "--no-sync"]
        run([bin_directory / "initdb", "-D", "data", "-E", "UTF8", "--locale=C", *init_arguments])
        # Queries must not depend on DateStyle.
        settings = f"-h 127.0.0.1 -p {port} -k '' -c fsync=off -c DateStyle=SQL,DMY"
        run([bin_directory / "pg_ctl", "-D", "data", "-l", "log", "-o", settings, "-w", "start"])
        try:
            with psycopg.connect(
                host="127.0.0.1", port=port, user="tester", password=password, dbname="postgres"
            ) as connection:
                yield partial(_query_postgres, connection)
        finally:
            run([bin_directory / "pg_ctl", "-D", "data", "-m", "immediate", "stop"])


def _query_postgres(
    connection: object, frame: pd.DataFrame, table: str, query: str
) -> pd.DataFrame:
    from psycopg.sql import SQL, Identifier

    def define_column(name: str, column: pd.Series) -> object:
        is_tz_aware = isinstance(column.dtype, pd.DatetimeTZDtype)
        sql_type = "timestamptz" if is_tz_aware else POSTGRES_TYPES.get(column.dtype.kind, "text")
        return SQL("{} {}").format(Identifier(name), SQL(sql_type))

    columns = SQL(", ").join(define_column(*item) for item in frame.items())
    with connection.transaction(force_rollback=True), connection.cursor() as cursor:
        cursor.execute(SQL("CREATE TABLE {} ({})").format(Identifier(table), columns))
        with cursor.copy(SQL("COPY {} FROM STDIN").format(Identifier(table))) as copy:
            for row in _to_rows(frame):
                copy.write_row(row)
        cursor.execute(query, binary=True)  # psycopg parses timestamptz text only in ISO style.
        return pd.DataFrame(
            cursor.fetchall(), columns=[column.name for column in cursor.description]
        )


def find_mariadb_server() -> str | None:
    """Return the path of Debian's MariaDB server, or None."""
    return shutil.which("mariadbd", path="/usr/sbin")


@contextmanager
def start_mysql() -> Iterator[Engine]:
    """Run a temporary password-protected MariaDB server on loopback, and yield its engine."""
    import pymysql

    port, password = _find_free_port(), token_hex()
    with tempfile.TemporaryDirectory(dir="/tmp") as directory:
        init_file = Path(directory, "init.sql")
        # Replace the default accounts with one that has a password.
        init_file.write_text(
            "DELETE FROM mysql.global_priv WHERE User <> 'mariadb.sys';\nFLUSH PRIVILEGES;\n"
            f"CREATE USER tester@'127.0.0.1' IDENTIFIED BY '{password}';\n"
            "CREATE DATABASE scoring CHARACTER SET utf8mb4;\n"
            "GRANT ALL ON scoring.* TO tester@'127.0.0.1';\n"
        )
        options = ["--no-defaults", f"--datadir={directory}/data", "--innodb-log-file-size=4M"]
        if os.geteuid() == 0:
            options.append("--user=mysql")
            shutil.chown(directory, "mysql")
        subprocess.run(
            ["mariadb-install-db", *options, "--skip-test-db"], check=True, capture_output=True
        )
        options += ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={directory}/socket"]
        options += ["--skip-name-resolve", f"--init-file={init_file}"]
        connection = pymysql.Connection(
            host="127.0.0.1",
            port=port,
            user="tester",
            password=password,
            database="scoring",
            defer_connect=True,
        )
        with subprocess.Popen(
            [find_mariadb_server(), *options], stderr=subprocess.DEVNULL
        ) as server:
            try:
                deadline = time.monotonic() + STARTUP_TIMEOUT_SECONDS
                while not connection.open:
                    try:
                        connection.connect()
                    except pymysql.OperationalError:
                        if server.poll() is not None or time.monotonic() > deadline:
                            raise
                        time.sleep(0.1)
                with connection:
                    yield partial(_query_mysql, connection)
            finally:
                server.kill()


def _query_mysql(connection: object, frame: pd.DataFrame, table: str, query: str) -> pd.DataFrame:
    # MySQL has no type with a UTC offset, and no infinity.
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("datetimetz"), "string"))
    frame = frame.mask(frame.isin([float("inf"), -float("inf")]))
    columns = ", ".join(
        f"{_quote_name(name)} {MYSQL_TYPES.get(column.dtype.kind, 'text')}"
        for name, column in frame.items()
    )
    with connection.cursor() as cursor:
        # InnoDB allows only 1,017 columns.
        cursor.execute(f"CREATE OR REPLACE TABLE {_quote_name(table)} ({columns}) ENGINE=MyISAM")
        rows = ", ".join(cursor.mogrify("%s", [row]) for row in _to_rows(frame))
        cursor.execute(f"INSERT INTO {_quote_name(table)} VALUES {rows}")
        cursor.execute(query)
        return pd.DataFrame([*cursor.fetchall()], columns=[name for name, *_ in cursor.description])


@contextmanager
def start_spark() -> Iterator[Engine]:
    """Run Spark in local mode on loopback, and yield its engine."""
    os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
    from pyspark.sql import SparkSession

    with tempfile.TemporaryDirectory() as directory:
        settings = {
            "spark.master": "local[1]",
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.ui.enabled": "false",
            "spark.sql.warehouse.dir": directory,
            # Queries must not depend on the session's time zone.
            "spark.sql.session.timeZone": "Pacific/Auckland",
        }
        with SparkSession.builder.config(map=settings).getOrCreate() as session:
            yield partial(_query_spark, session)


def _query_spark(session: object, frame: pd.DataFrame, table: str, query: str) -> pd.DataFrame:
    def get_type(column: pd.Series) -> str:
        is_tz_aware = isinstance(column.dtype, pd.DatetimeTZDtype)
        return "timestamp" if is_tz_aware else SPARK_TYPES.get(column.dtype.kind, "string")

    schema = ", ".join(f"{_quote_name(name)} {get_type(column)}" for name, column in frame.items())
    rows = [
        [value.to_pydatetime() if isinstance(value, pd.Timestamp) else value for value in row]
        for row in _to_rows(frame)
    ]
    session.createDataFrame(rows, schema).createOrReplaceTempView(_quote_name(table))
    result = session.sql(query)
    return pd.DataFrame([*map(tuple, result.collect())], columns=result.columns)


def _find_free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def _to_rows(frame: pd.DataFrame) -> list[list[object]]:
    rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
    return [[str(value) if isinstance(value, dt.time) else value for value in row] for row in rows]


def _quote_name(name: str) -> str:
    return "`{}`".format(name.replace("`", "``"))
