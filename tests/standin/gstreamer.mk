# An RTSP camera, and the stand-ins for a Jetson's GStreamer elements.
# Usage: make -f gstreamer.mk OUT=folder folder/TARGET. PKG_CONFIG_PATH chooses the installation of GStreamer.

$(shell mkdir -p $(OUT))

$(OUT)/rtsp_server: rtsp_server.cpp gstreamer.mk
	$(CXX) $< -o $@ $$(pkg-config --cflags --libs gstreamer-rtsp-server-1.0)

$(OUT)/libgstjetson.so: jetson_gstreamer.cpp $(wildcard *.h) gstreamer.mk
	$(CXX) $< -o $@ -shared -fPIC $$(pkg-config --cflags --libs gstreamer-base-1.0) -ldl
