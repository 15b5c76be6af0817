# llama-cpp-python in an image that is fast on whichever CPU runs it, not only on the one that built it.
# Put the wheel of a ggml-fat release beside this file.
FROM python:3.12-bookworm AS build
WORKDIR /build
COPY ggml_fat-*.whl .
RUN pip install ./ggml_fat-*.whl
RUN CMAKE_ARGS="-DCMAKE_PROJECT_INCLUDE=$(ggml-fat cmake)" pip wheel --no-cache-dir --no-binary llama-cpp-python --wheel-dir wheels llama-cpp-python

FROM python:3.12-slim-bookworm
WORKDIR /app
COPY --from=build /build/wheels wheels
RUN pip install --no-index wheels/*.whl
COPY generate.py .
ENTRYPOINT ["python", "generate.py"]
