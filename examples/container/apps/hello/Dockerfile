ARG BASE_IMAGE=busybox:stable
FROM $BASE_IMAGE
ARG REVISION
# The revision `broken` makes an image that fails its health check.
RUN mkdir /site && if [ "$REVISION" != broken ]; then echo "Hello from $REVISION" >/site/index.html; fi
USER 65534
STOPSIGNAL SIGKILL
CMD ["sh", "-c", "exec httpd -f -p $PORT -h /site"]
