FROM python:3.11-slim AS build
RUN python -m venv /opt/upgate
COPY . /source
RUN /opt/upgate/bin/pip install --no-cache-dir /source

FROM python:3.11-slim
COPY --from=build /opt/upgate /opt/upgate
RUN useradd --uid 10001 --user-group --no-create-home upgate \
 && install -d -m 700 -o upgate -g upgate /var/lib/upgate
# With no PostgreSQL, the database and the keys go to /var/lib/upgate: mount a volume there.
ENV PATH=/opt/upgate/bin:$PATH XDG_DATA_HOME=/var/lib PYTHONUNBUFFERED=1
USER 10001:10001
EXPOSE 8000
ENTRYPOINT ["upgate"]
CMD ["serve", "--host", "0.0.0.0"]
