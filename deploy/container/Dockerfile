# From the top of the checkout: docker build -f deploy/container/Dockerfile -t archd .
FROM debian:12 AS build
COPY . /source
WORKDIR /source
SHELL ["/bin/bash", "-ec"]
RUN source deploy/environment.sh \
 && deploy/install-deps \
 && build default \
 && cmake --install build --prefix /opt/archd --strip
# Add 12.9 for Maxwell, Pascal, Volta and CUDA 12 drivers.
ARG TOOLKITS=13.5
RUN for version in $TOOLKITS; do /source/deploy/install-toolkit "$version" "/opt/archd/share/archd/toolkits/$version"; done

FROM debian:12-slim
RUN apt-get update \
 && apt-get install -y --no-install-recommends ca-certificates g++ libcurl4 \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --system --uid 7433 --home-dir /var/lib/archd --create-home archd
COPY --from=build /opt/archd /opt/archd
ENV PATH=/opt/archd/bin:$PATH XDG_DATA_HOME=/opt/archd/share
USER 7433
VOLUME /var/lib/archd
EXPOSE 7433
ENTRYPOINT ["archd", "--store", "/var/lib/archd/store", "--listen", "0.0.0.0:7433"]
