# Encodes, decodes and filters generated pictures and sound, with and without vector code.
set -e -o pipefail
ffmpeg() { ./ffmpeg -nostdin -y -v error -cpuflags "$features" "$@"; }
video=(-f lavfi -i testsrc2=size=322x242:rate=10:duration=1)
audio=(-f lavfi -i 'aevalsrc=sin(3000*t*t)|cos(900*t):duration=1:sample_rate=48000')

round_trip() {
    ffmpeg "$@" -fflags +bitexact out.mkv
    echo "${*:5} $(cksum < out.mkv) $(ffmpeg -threads 2 -i out.mkv -f md5 -)"
}

for features in -mmx 0; do
    for codec in libx264 'libx265 -x265-params log-level=error:pools=1:frame-threads=1' libvpx \
        'libvpx-vp9 -cpu-used 5' 'libaom-av1 -cpu-used 8' libtheora mpeg2video mpeg4 mjpeg ffv1 \
        huffyuv prores png; do
        round_trip "${video[@]}" -threads 1 -c:v $codec
    done
    for codec in aac ac3 flac alac libopus libvorbis libmp3lame wavpack; do
        round_trip "${audio[@]}" -c:a $codec
    done
    for filter in scale=501:333:flags=lanczos format=rgb24,transpose yadif gblur unsharp hqdn3d \
        zscale=200:100 rotate=1 edgedetect; do
        echo "$filter $(ffmpeg "${video[@]}" -vf "$filter" -f md5 -)"
    done
    for filter in aresample=44100 aresample=22050:resampler=soxr atempo=1.5 loudnorm; do
        echo "$filter $(ffmpeg "${audio[@]}" -af "$filter" -f md5 -)"
    done
done
