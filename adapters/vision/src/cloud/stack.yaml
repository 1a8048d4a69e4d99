AWSTemplateFormatVersion: "2010-09-09"
Description: An OmniParser server for tapproof. It admits one address, speaks only TLS, and stops itself when idle.

Parameters:
  Image:
    Type: AWS::EC2::Image::Id
    Description: Ubuntu 24.04 with NVIDIA's driver
  InstanceType:
    Type: String
  Allowed:
    Type: String
    Description: The addresses that may connect
    AllowedPattern: '^\d{1,3}(\.\d{1,3}){3}/(2[4-9]|3[0-2])$'
  IdleMinutes:
    Type: Number
    MinValue: 20
    MaxValue: 720
  QuietPeriods:
    Type: Number
    Description: How many periods of five minutes with an idle processor make the alarm stop it
  Certificate:
    Type: String
    Description: PEM, in base64
  Key:
    Type: String
    Description: PEM, in base64
    NoEcho: true
  Fingerprint:
    Type: String
    Description: The SHA-256 of the certificate

Resources:
  Firewall:
    Type: AWS::EC2::SecurityGroup
    Properties:
      GroupDescription: The OmniParser server of tapproof
      SecurityGroupIngress:
        - {IpProtocol: tcp, FromPort: 8443, ToPort: 8443, CidrIp: !Ref Allowed}

  # It has no role and no key pair: it can call nothing in the account, and nobody can log in.
  Server:
    Type: AWS::EC2::Instance
    Properties:
      ImageId: !Ref Image
      InstanceType: !Ref InstanceType
      SecurityGroupIds: [!GetAtt Firewall.GroupId]
      InstanceInitiatedShutdownBehavior: stop
      MetadataOptions: {HttpTokens: required, HttpPutResponseHopLimit: 1}
      BlockDeviceMappings:
        - DeviceName: /dev/sda1
          Ebs: {VolumeSize: 128, VolumeType: gp3, Encrypted: true, DeleteOnTermination: true}
      Tags:
        - {Key: Name, Value: !Ref "AWS::StackName"}
      UserData:
        Fn::Base64: !Sub |
          #!/bin/bash
          set -euo pipefail
          # Until the timer below is running, any failure turns the machine off.
          trap poweroff ERR

          cat >/usr/local/sbin/omniparser-idle <<'END'
          #!/bin/bash
          # The file is on a tmpfs, so each boot counts as a use.
          used=/run/omniparser-used
          [ -e "$used" ] || install -m 666 /dev/null "$used"
          [ -n "$(find "$used" -mmin -${IdleMinutes})" ] || poweroff
          END
          cat >/etc/systemd/system/omniparser-idle.service <<'END'
          [Service]
          Type=oneshot
          ExecStart=/bin/bash /usr/local/sbin/omniparser-idle
          # Shows the alarm that this timer runs. A screenshot now and then is too little work for it to see.
          ExecStart=-/usr/bin/timeout 10 /usr/bin/sha256sum /dev/zero
          Nice=19
          END
          cat >/etc/systemd/system/omniparser-idle.timer <<'END'
          [Timer]
          OnCalendar=minutely
          [Install]
          WantedBy=timers.target
          END
          systemctl daemon-reload
          systemctl enable --now omniparser-idle.timer
          trap - ERR

          useradd --system --create-home --home-dir /opt/omniparser omniparser
          install -d -m 750 -g omniparser /etc/omniparser
          base64 -d >/etc/omniparser/certificate.pem <<<'${Certificate}'
          base64 -d >/etc/omniparser/key.pem <<<'${Key}'

          # Wheels for Python 3.12 on x86-64. Upstream's own list is unpinned, and a newer transformers cannot load Florence-2.
          cat >/etc/omniparser/requirements.txt <<'END'
          accelerate==1.4.0 --hash=sha256:f6e1e7dfaf9d799a20a1dc45efbf4b1546163eac133faa5acd0d89177c896e55
          annotated-types==0.9.0 --hash=sha256:aaec44242fa1ca64010f6ee8b9f5c19108ad9d0ffed1bdf51a6676c639261ed0
          anyio==3.7.1 --hash=sha256:91dee416e570e92c64041bd18b900d1d6fa78dff7048769ce5ac5ddad004fbb5
          certifi==2026.10.19.post1 --hash=sha256:1324c476b4811eff41a8bc2122cd0bbd4d9c7234c725446d99ab1612b3a7fdd2
          charset-normalizer==3.5.3 --hash=sha256:e5e4785d8a0adeadfbdf75f4efc357911842674651cbafd7e97f69b11ec3cbc6
          click==8.5.1 --hash=sha256:8bb5376d2006950386f8c6427613334a2acadc5f559cb80e638d00b4df957e37
          contourpy==1.3.3 --hash=sha256:4d00e655fcef08aba35ec9610536bfe90267d7ab5ba944f7032549c55a146da1
          cycler==0.12.1 --hash=sha256:85cef7cff222d8644161529808465972e51340599459b8ac3ccbac5a854e0d30
          defusedxml==0.7.1 --hash=sha256:a352e7e428770286cc899e2542b6cdaedb2b4953ff269a210103ec58f6198a61
          distro==1.9.0 --hash=sha256:7bffd925d65168f85027d8da9af6bddab658135b840670a223589bc0c8ef02b2
          easyocr==1.7.2 --hash=sha256:5be12f9b0e595d443c9c3d10b0542074b50f0ec2d98b141a109cd961fd1c177c
          einops==0.8.0 --hash=sha256:9572fb63046264a862693b0a87088af3bdc8c068fde03de63453cbbde245465f
          fastapi==0.115.11 --hash=sha256:32e1541b7b74602e4ef4a0260ecaf3aadf9d4f19590bba3e1bf2ac4666aa2c64
          filelock==4.7.0 --hash=sha256:4683ff145006a0a568ae9ebcacedab5b7c36974ff1852beb8d24eb543b68769b
          fonttools==4.69.1 --hash=sha256:b5d90b9fac1989a85661c3e4b2a9d482f98b62b7fdc817178f117a26e7329118
          fsspec==2026.9.0 --hash=sha256:8dd6e646e99ea382bd85f97a45e6b526a442d79423a7dc673f1e2756d05fcb5f
          h11==0.16.0 --hash=sha256:63cf8bbe7522de3bf65932fda1d9c2772064ffb3dae62d55932da54b31cb6c86
          httpcore==1.0.9 --hash=sha256:2d400746a40668fc9dec9810239072b40b4484b640a8c38fd654a024c7a1bf55
          httpx==0.29.0 --hash=sha256:6734dcf742ced6e8018e45d3f9f7728975b6b3e1085a24f3e2c056069d858bd1
          huggingface-hub==0.29.3 --hash=sha256:0b25710932ac649c08cdbefa6c6ccb8e88eef82927cacdb048efb726429453aa
          idna==3.22 --hash=sha256:31a31af1332d71003834bba75d6ace36b5c68932a27e803d745d3fb0e78988e4
          imageio==2.39.0 --hash=sha256:e8590eccf59aea1e4667dbf83e700a037e38b8377daf2e7c88cca43c18b49267
          jinja2==3.1.6 --hash=sha256:85ece4451f492d0c13c5dd7c13a64681a86afae63a5f347908daf103ce6d2f67
          kiwisolver==1.5.1 --hash=sha256:34633ecf50d16187ab8e5528b7a2530f2feb4e23f300db4672538b51cfc5cd38
          lazy-loader==0.6 --hash=sha256:77253be3391b06124a0e16105bd663b6c54470af1a9ca8e1cf026f38d58ed056
          markupsafe==3.0.4 --hash=sha256:8e124f974786f831d6043728e38296969d3579db8896fe004682f5758e613581
          matplotlib==3.11.2 --hash=sha256:df4f7784aca81a94f254c0a2767d592ee25f407e488f5fa7203e51093fb6ca27
          mpmath==1.3.0 --hash=sha256:a0b2b9fe80bbcd81a6647ff13108738cfb482d481d826cc0e02f5b35e5c88d2c
          networkx==3.7 --hash=sha256:e3fd2c13a7814cee3746340d8d7f8598a67f16a58bf47fb7f8793fab6efca1b0
          ninja==1.13.2 --hash=sha256:65a24341b5ac09fcadcc37082660be40a94174e51a937fabf6e2cae26225fa2c
          numpy==1.26.4 --hash=sha256:675d61ffbfa78604709862923189bad94014bef562cc35cf61d3a07bba02a7ed
          nvidia-cublas-cu12==12.4.5.8 --hash=sha256:2fc8da60df463fdefa81e323eef2e36489e1c94335b5358bcb38360adf75ac9b
          nvidia-cuda-cupti-cu12==12.4.127 --hash=sha256:9dec60f5ac126f7bb551c055072b69d85392b13311fcc1bcda2202d172df30fb
          nvidia-cuda-nvrtc-cu12==12.4.127 --hash=sha256:a178759ebb095827bd30ef56598ec182b85547f1508941a3d560eb7ea1fbf338
          nvidia-cuda-runtime-cu12==12.4.127 --hash=sha256:64403288fa2136ee8e467cdc9c9427e0434110899d07c779f25b5c068934faa5
          nvidia-cudnn-cu12==9.1.0.70 --hash=sha256:165764f44ef8c61fcdfdfdbe769d687e06374059fbb388b6c89ecb0e28793a6f
          nvidia-cufft-cu12==11.2.1.3 --hash=sha256:f083fc24912aa410be21fa16d157fed2055dab1cc4b6934a0e03cba69eb242b9
          nvidia-curand-cu12==10.3.5.147 --hash=sha256:a88f583d4e0bb643c49743469964103aa59f7f708d862c3ddb0fc07f851e3b8b
          nvidia-cusolver-cu12==11.6.1.9 --hash=sha256:19e33fa442bcfd085b3086c4ebf7e8debc07cfe01e11513cc6d332fd918ac260
          nvidia-cusparse-cu12==12.3.1.170 --hash=sha256:ea4f11a2904e2a8dc4b1833cc1b5181cde564edd0d5cd33e3c168eff2d1863f1
          nvidia-cusparselt-cu12==0.6.2 --hash=sha256:df2c24502fd76ebafe7457dbc4716b2fec071aabaed4fb7691a201cde03704d9
          nvidia-nccl-cu12==2.21.5 --hash=sha256:8579076d30a8c24988834445f8d633c697d42397e92ffc3f63fa26766d25e0a0
          nvidia-nvjitlink-cu12==12.4.127 --hash=sha256:06b3b9b25bf3f8af351d664978ca26a16d2c5127dbd53c0497e28d1fb9611d57
          nvidia-nvtx-cu12==12.4.127 --hash=sha256:781e950d9b9f60d8241ccea575b32f5105a5baf4c2351cab5256a24869f12a1a
          openai==1.3.5 --hash=sha256:9437458978fb502e61336c3082e02b09c49feebe0e8516a2b8fb4563e6e4af4e
          opencv-python-headless==4.10.0.84 --hash=sha256:377d08a7e48a1405b5e84afcbe4798464ce7ee17081c1c23619c8b398ff18295
          packaging==26.4 --hash=sha256:81383611a09c1bc0b08b76e0fd5829d7c6824c65b27a6aee339da133f4233ea2
          pillow==11.1.0 --hash=sha256:9aa9aeddeed452b2f616ff5507459e7bab436916ccb10961c4a382cd3e03f47f
          psutil==7.2.2 --hash=sha256:076a2d2f923fd4821644f5ba89f059523da90dc9014e85f8e45a5774ca5bc6f9
          pyclipper==1.4.0 --hash=sha256:d1f807e2b4760a8e5c6d6b4e8c1d71ef52b7fe1946ff088f4fa41e16a881a5ca
          pydantic==2.14.4 --hash=sha256:653a2ad9f6d8858529c77c72717d0ea991d6c6837fe683246b2f4b2bbfc3fadc
          pydantic-core==2.50.5 --hash=sha256:470bbc2495367f60d3ca849a8039e4c164701d10637e7743f4427d92651bdb6d
          pyparsing==3.3.4 --hash=sha256:908d480b884e4c8418067f47abf4c4a90ac920b2b4e9436d6ca18080337b2dac
          python-bidi==0.7.0 --hash=sha256:97186cfb8210ab13ec084b35d216c6e5a2723772cf5531078a324cb1f098294b
          python-dateutil==4.0.0 --hash=sha256:a5e246f79eb80475e691bf93862cead98decd8a498cf53ba0516fcdc0f50dc1c
          pyyaml==6.0.5 --hash=sha256:16aa9de7f6e3f71936a4bd131b00fe968a35c5964ae7a2af6395c69686860426
          regex==2026.12.32 --hash=sha256:f4db3658418f57d400773c31d46668ceff2386bab083837f73ea79ec542f4f11
          requests==2.34.2 --hash=sha256:2a0d60c172f83ac6ab31e4554906c0f3b3588d37b5cb939b1c061f4907e278e0
          safetensors==0.8.0 --hash=sha256:fd6f3f93c9a0a7cc2788ee63fb763353d4bd2e89b0751bc78fcf7dda00bea774
          scikit-image==0.26.0 --hash=sha256:7df650e79031634ac90b11e64a9eedaf5a5e06fcd09bcd03a34be01745744466
          scipy==1.17.1 --hash=sha256:02ae3b274fde71c5e92ac4d54bc06c42d80e399fec704383dcd99b301df37458
          setuptools==84.2.1 --hash=sha256:ca140b45d5325a9478f880e351484f62fef15f336462e449ca0c03c873d589c2
          shapely==2.2.0 --hash=sha256:650a5f4d8a8e3c96982079d8c99b6ddbe6602bbd1e34c75c2b95dbc0d28ac997
          sniffio==1.3.1 --hash=sha256:2f6da418d1f1e0fddd844478f41680e794e6051915791a034ff65e5f100525a2
          starlette==0.46.2 --hash=sha256:595633ce89f8ffa71a015caed34a5b2dc1c0cdb3f0f1fbd1e69339cf2abeec35
          supervision==0.18.0 --hash=sha256:78d05e91c8c2fd605a8c04a0fc6073bdce9eb3cbd3300c2badbe6868e7964804
          sympy==1.13.1 --hash=sha256:db36cdc64bf61b9b24578b6f7bab1ecdd2452cf008f34faa33776680c26d66f8
          tifffile==2026.3.3 --hash=sha256:e8be15c94273113d31ecb7aa3a39822189dd11c4967e3cc88c178f1ad2fd1170
          timm==1.0.15 --hash=sha256:5a3dc460c24e322ecc7fd1f3e3eb112423ddee320cb059cc1956fbc9731748ef
          tokenizers==0.21.4 --hash=sha256:51b7eabb104f46c1c50b486520555715457ae833d5aee9ff6ae853d1130506ff
          torch==2.6.0 --hash=sha256:2bb8987f3bb1ef2675897034402373ddfc8f5ef0e156e2d8cfc47cacafdda4a9
          torchvision==0.21.0 --hash=sha256:b578bcad8a4083b40d34f689b19ca9f7c63e511758d806510ea03c29ac568f7b
          tqdm==4.70.2 --hash=sha256:5420da0446299e28e4ffacbf567e78f76c304202c830ce2d8333284137ec592e
          transformers==4.49.0 --hash=sha256:6b4fded1c5fee04d384b1014495b4235a2b53c87503d7d592423c06128cbbe03
          triton==3.2.0 --hash=sha256:8d9b215efc1c26fa7eefb9a157915c92d52e000d2bf83e5f69704047e63f125c
          typing-extensions==4.16.0 --hash=sha256:481caa481374e813c1b176ada14e97f1f67a4539ce9cfeb3f350d78d6370c2e8
          typing-inspection==0.4.5 --hash=sha256:bc210535442b39e1bf2805e0c7a17dfd6a4ace760c84c7f7d16245d23a6b1c39
          tzdata==2026.6 --hash=sha256:0a10eec6e13ef16b627fabed9a5f2ba61a62b1c67f327305f4e7e412a70b4aec
          urllib3==2.8.1 --hash=sha256:12e17a1ecf5a4b92c85b50e43c624b039033bf0ffadb98f77cd8e53fa57b0435
          uvicorn==0.34.0 --hash=sha256:023dc038422502fa28a09c7a30bf2b6991512da7dcdb8fd35fe57cfc154126f4
          END

          cat >/etc/omniparser/install <<'END'
          #!/bin/bash
          set -euo pipefail
          [ -e installed ] && exit
          rm -rf source
          git init -q source
          git -C source fetch -q --depth 1 https://github.com/microsoft/OmniParser 354021201345a96178360b28733573e27269f2de
          git -C source checkout -q FETCH_HEAD
          python3 -m venv venv
          venv/bin/pip install -q --no-cache-dir --only-binary :all: --require-hashes -r /etc/omniparser/requirements.txt
          download() { venv/bin/huggingface-cli download --quiet "$@"; }
          download microsoft/OmniParser-v2.0 icon_detect_v3/model.pt icon_caption/{config.json,generation_config.json,model.safetensors} \
            --revision f55d0750e5b94db2125ef0b45b0fa4a85ddc59b4 --local-dir source/weights
          sha256sum --check <<SUMS
          11c6cbb77f22569fab22d86c76407a83ec81ab89dbfe28279854822d6e3fb00c  source/weights/icon_detect_v3/model.pt
          01b934b0fe2d07b181e2d07752f16ae27c9d0ea88ddffe13a9a003aa9680f233  source/weights/icon_caption/model.safetensors
          SUMS
          # The server runs the Python of these two repositories' main branches. It is offline, and finds these commits.
          as_main() {
            download "microsoft/$1" --revision "$2" --include '*.py' '*.json' '*.txt'
            printf %s "$2" | install -D -m 644 /dev/stdin ".cache/huggingface/hub/models--microsoft--$1/refs/main"
          }
          as_main Florence-2-base 5ca5edf5bd017b9919c05d08aebef5e4c7ac3bac
          as_main Florence-2-base-ft f6c1a25888ffc1d945ee8a1a77ac833c7303d46e
          # The code tells which model it has by this name.
          mv source/weights/icon_caption source/weights/icon_caption_florence
          touch installed
          END

          cat >/etc/omniparser/serve.py <<'END'
          """Upstream's server, behind TLS, noting each use."""

          import sys
          from pathlib import Path
          from unittest.mock import MagicMock

          import uvicorn

          # It builds a PaddleOCR on import, with arguments that current releases refuse, and never uses it.
          sys.modules["paddleocr"] = MagicMock()
          sys.path.insert(0, "source/omnitool/omniparserserver")
          sys.argv[1:] = ["--caption_model_path", "source/weights/icon_caption_florence", "--device", "cuda"]
          from omniparserserver import app


          @app.middleware("http")
          async def note_use(request, call_next):
              if request.url.path == "/parse/":
                  Path("/run/omniparser-used").write_text("used")
              return await call_next(request)


          keys = {"ssl_certfile": "/etc/omniparser/certificate.pem", "ssl_keyfile": "/etc/omniparser/key.pem"}
          uvicorn.run(app, host="0.0.0.0", port=8443, access_log=False, **keys)
          END

          # A set-up that fails is tried again, at this boot and the next, while the timer's clock runs on.
          cat >/etc/systemd/system/omniparser.service <<'END'
          [Unit]
          Wants=network-online.target omniparser-idle.service
          After=network-online.target omniparser-idle.service
          [Service]
          User=omniparser
          WorkingDirectory=/opt/omniparser
          ExecStartPre=+/bin/sh -c 'dpkg -s python3-venv git >/dev/null || { apt-get update -q && apt-get install -qy python3-venv git; }'
          ExecStartPre=/bin/bash /etc/omniparser/install
          ExecStart=/usr/bin/env HF_HUB_OFFLINE=1 /opt/omniparser/venv/bin/python /etc/omniparser/serve.py
          TimeoutStartSec=infinity
          Restart=always
          RestartSec=30
          NoNewPrivileges=yes
          StandardOutput=journal+console
          [Install]
          WantedBy=multi-user.target
          END
          systemctl daemon-reload
          systemctl enable --now --no-block omniparser.service

  # So that the URL outlives a stop.
  Address:
    Type: AWS::EC2::EIP
    Properties:
      Domain: vpc
      InstanceId: !Ref Server

  # For a machine that never got as far as its own timer.
  Backstop:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Stops tapproof's OmniParser server once its processor has been idle for long
      Namespace: AWS/EC2
      MetricName: CPUUtilization
      Dimensions:
        - {Name: InstanceId, Value: !Ref Server}
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: !Ref QuietPeriods
      ComparisonOperator: LessThanThreshold
      Threshold: 2
      TreatMissingData: notBreaching
      AlarmActions: [!Sub "arn:${AWS::Partition}:automate:${AWS::Region}:ec2:stop"]

Outputs:
  InstanceId:
    Value: !Ref Server
  Url:
    Value: !Sub "https://${Address}:8443"
  Fingerprint:
    Value: !Ref Fingerprint
