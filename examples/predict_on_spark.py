"""File a Parquet set of any size on Spark: `spark-submit predict_on_spark.py MODEL IN OUT`.

Every executor needs catvec-jax installed. The model is sent to each of them once, so a shrunk one
starts soonest.
"""

import sys
from collections.abc import Iterator

import pyarrow as pa
from pyspark.sql import SparkSession
from pyspark.sql.types import StructType

import catvec_jax


def main(model_path: str, source: str, destination: str) -> None:
    spark = SparkSession.builder.appName("catvec").getOrCreate()
    shared = spark.sparkContext.broadcast(catvec_jax.load(model_path))

    def file(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            answers = shared.value.predict(batch)
            names = [None if one.category is None else str(one.category) for one in answers]
            chances = pa.array([one.confidence for one in answers], pa.float64())
            named = batch.append_column("predicted", pa.array(names, pa.string()))
            yield named.append_column("confidence", chances)

    rows = spark.read.parquet(source)
    schema = StructType(list(rows.schema)).add("predicted", "string").add("confidence", "double")
    rows.mapInArrow(file, schema).write.parquet(destination)
    spark.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
