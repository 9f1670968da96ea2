define void @kernel(ptr %arguments, i32 %thread, i32 %threads) nounwind "prefer-vector-width"="512" "min-legal-vector-width"="512" {
  %cell117 = alloca i64
  store i64 zeroinitializer, ptr %cell117
  %cell143 = alloca i64
  store i64 zeroinitializer, ptr %cell143
  %cell151 = alloca i64
  store i64 zeroinitializer, ptr %cell151
  %cell262 = alloca <16 x i64>
  store <16 x i64> zeroinitializer, ptr %cell262
  %cell299 = alloca <16 x i64>
  store <16 x i64> zeroinitializer, ptr %cell299
  %cell331 = alloca <16 x i64>
  store <16 x i64> zeroinitializer, ptr %cell331
  %cell340 = alloca <16 x i64>
  store <16 x i64> zeroinitializer, ptr %cell340
  %cell371 = alloca <16 x i64>
  store <16 x i64> zeroinitializer, ptr %cell371
  %cell383 = alloca <16 x i64>
  store <16 x i64> zeroinitializer, ptr %cell383
  %cell414 = alloca <16 x i64>
  store <16 x i64> zeroinitializer, ptr %cell414
  %cell453 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell453
  %cell463 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell463
  %cell473 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell473
  %cell483 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell483
  %cell493 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell493
  %cell503 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell503
  %cell523 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell523
  %cell533 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell533
  %cell543 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell543
  %cell553 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell553
  %cell563 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell563
  %cell573 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell573
  %cell617 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell617
  %cell627 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell627
  %cell637 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell637
  %cell647 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell647
  %cell657 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell657
  %cell667 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell667
  %cell702 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell702
  %cell712 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell712
  %cell722 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell722
  %cell732 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell732
  %cell742 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell742
  %cell752 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell752
  %cell773 = alloca <16 x i64>
  store <16 x i64> zeroinitializer, ptr %cell773
  %cell808 = alloca <16 x i64>
  store <16 x i64> zeroinitializer, ptr %cell808
  %cell817 = alloca <16 x i64>
  store <16 x i64> zeroinitializer, ptr %cell817
  %cell818 = alloca <16 x i64>
  store <16 x i64> zeroinitializer, ptr %cell818
  %cell819 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell819
  %cell820 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell820
  %cell821 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell821
  %cell822 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell822
  %cell823 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell823
  %cell824 = alloca <16 x i64>
  store <16 x i64> zeroinitializer, ptr %cell824
  %cell825 = alloca <16 x i1>
  store <16 x i1> zeroinitializer, ptr %cell825
  %cell1006 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1006
  %cell1336 = alloca <16 x i64>
  store <16 x i64> zeroinitializer, ptr %cell1336
  %cell1373 = alloca <16 x i64>
  store <16 x i64> zeroinitializer, ptr %cell1373
  %cell1405 = alloca <16 x i64>
  store <16 x i64> zeroinitializer, ptr %cell1405
  %cell1414 = alloca <16 x i64>
  store <16 x i64> zeroinitializer, ptr %cell1414
  %cell1445 = alloca <16 x i64>
  store <16 x i64> zeroinitializer, ptr %cell1445
  %cell1457 = alloca <16 x i64>
  store <16 x i64> zeroinitializer, ptr %cell1457
  %cell1488 = alloca <16 x i64>
  store <16 x i64> zeroinitializer, ptr %cell1488
  %cell1527 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1527
  %cell1537 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1537
  %cell1547 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1547
  %cell1557 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1557
  %cell1567 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1567
  %cell1577 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1577
  %cell1597 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1597
  %cell1607 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1607
  %cell1617 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1617
  %cell1627 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1627
  %cell1637 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1637
  %cell1647 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1647
  %cell1691 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1691
  %cell1701 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1701
  %cell1711 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1711
  %cell1721 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1721
  %cell1731 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1731
  %cell1741 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1741
  %cell1776 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1776
  %cell1786 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1786
  %cell1796 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1796
  %cell1806 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1806
  %cell1816 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1816
  %cell1826 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1826
  %cell1847 = alloca <16 x i64>
  store <16 x i64> zeroinitializer, ptr %cell1847
  %cell1882 = alloca <16 x i64>
  store <16 x i64> zeroinitializer, ptr %cell1882
  %cell1891 = alloca <16 x i64>
  store <16 x i64> zeroinitializer, ptr %cell1891
  %cell1892 = alloca <16 x i64>
  store <16 x i64> zeroinitializer, ptr %cell1892
  %cell1893 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1893
  %cell1896 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1896
  %cell1899 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1899
  %cell1902 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1902
  %cell1905 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell1905
  %cell1908 = alloca <16 x i64>
  store <16 x i64> zeroinitializer, ptr %cell1908
  %cell1909 = alloca <16 x i1>
  store <16 x i1> zeroinitializer, ptr %cell1909
  %cell2114 = alloca <16 x float>
  store <16 x float> zeroinitializer, ptr %cell2114
  %v0 = getelementptr i64, ptr %arguments, i64 0
  %v1 = load i64, ptr %v0, align 1
  %v2 = getelementptr i64, ptr %arguments, i64 1
  %v3 = load i64, ptr %v2, align 1
  %v4 = getelementptr i64, ptr %arguments, i64 2
  %v5 = load i64, ptr %v4, align 1
  %v6 = getelementptr i64, ptr %arguments, i64 3
  %v7 = load i64, ptr %v6, align 1
  %v8 = getelementptr i64, ptr %arguments, i64 4
  %v9 = load i64, ptr %v8, align 1
  %v10 = getelementptr i64, ptr %arguments, i64 5
  %v11 = load i64, ptr %v10, align 1
  %v12 = getelementptr i64, ptr %arguments, i64 6
  %v13 = load i64, ptr %v12, align 1
  %v14 = getelementptr i64, ptr %arguments, i64 7
  %v15 = load i64, ptr %v14, align 1
  %v16 = getelementptr i64, ptr %arguments, i64 8
  %v17 = load i64, ptr %v16, align 1
  %v18 = getelementptr i64, ptr %arguments, i64 9
  %v19 = load i64, ptr %v18, align 1
  %v20 = getelementptr i64, ptr %arguments, i64 10
  %v21 = load i64, ptr %v20, align 1
  %v22 = getelementptr i64, ptr %arguments, i64 11
  %v23 = load i64, ptr %v22, align 1
  %v24 = getelementptr i64, ptr %arguments, i64 12
  %v25 = load i64, ptr %v24, align 1
  %v26 = getelementptr i64, ptr %arguments, i64 13
  %v27 = load i64, ptr %v26, align 1
  %v28 = getelementptr i64, ptr %arguments, i64 14
  %v29 = load i64, ptr %v28, align 1
  %v30 = getelementptr i64, ptr %arguments, i64 15
  %v31 = load i64, ptr %v30, align 1
  %v32 = getelementptr i64, ptr %arguments, i64 16
  %v33 = load i64, ptr %v32, align 1
  %v34 = getelementptr i64, ptr %arguments, i64 17
  %v35 = load i64, ptr %v34, align 1
  %v36 = getelementptr i64, ptr %arguments, i64 18
  %v37 = load i64, ptr %v36, align 1
  %v38 = getelementptr i64, ptr %arguments, i64 19
  %v39 = load i64, ptr %v38, align 1
  %v40 = getelementptr i64, ptr %arguments, i64 20
  %v41 = load i64, ptr %v40, align 1
  %v42 = getelementptr i64, ptr %arguments, i64 21
  %v43 = load i64, ptr %v42, align 1
  %v44 = getelementptr i64, ptr %arguments, i64 22
  %v45 = load i64, ptr %v44, align 1
  %v46 = getelementptr i64, ptr %arguments, i64 23
  %v47 = load i64, ptr %v46, align 1
  %v48 = getelementptr i64, ptr %arguments, i64 24
  %v49 = load i64, ptr %v48, align 1
  %v50 = getelementptr i64, ptr %arguments, i64 25
  %v51 = load i64, ptr %v50, align 1
  %v52 = getelementptr i64, ptr %arguments, i64 26
  %v53 = load i64, ptr %v52, align 1
  %v54 = getelementptr i64, ptr %arguments, i64 27
  %v55 = load i64, ptr %v54, align 1
  %v56 = getelementptr i64, ptr %arguments, i64 28
  %v57 = load i64, ptr %v56, align 1
  %v58 = getelementptr i64, ptr %arguments, i64 29
  %v59 = load i64, ptr %v58, align 1
  %v60 = getelementptr i64, ptr %arguments, i64 30
  %v61 = load i64, ptr %v60, align 1
  %v62 = getelementptr i64, ptr %arguments, i64 31
  %v63 = load i64, ptr %v62, align 1
  %v64 = getelementptr i64, ptr %arguments, i64 32
  %v65 = load i64, ptr %v64, align 1
  %v66 = getelementptr i64, ptr %arguments, i64 33
  %v67 = load i64, ptr %v66, align 1
  %v68 = getelementptr i64, ptr %arguments, i64 34
  %v69 = load ptr, ptr %v68, align 1
  %v70 = getelementptr i64, ptr %arguments, i64 35
  %v71 = load ptr, ptr %v70, align 1
  %v72 = getelementptr i64, ptr %arguments, i64 36
  %v73 = load i64, ptr %v72, align 1
  %v74 = getelementptr i64, ptr %arguments, i64 37
  %v75 = load i64, ptr %v74, align 1
  %v76 = getelementptr i64, ptr %arguments, i64 38
  %v77 = load i64, ptr %v76, align 1
  %v78 = getelementptr i64, ptr %arguments, i64 39
  %v79 = load ptr, ptr %v78, align 1
  %v80 = getelementptr i64, ptr %arguments, i64 40
  %v81 = load i64, ptr %v80, align 1
  %v82 = getelementptr i64, ptr %arguments, i64 41
  %v83 = load i64, ptr %v82, align 1
  %v84 = getelementptr i64, ptr %arguments, i64 42
  %v85 = load ptr, ptr %v84, align 1
  %v86 = getelementptr i64, ptr %arguments, i64 43
  %v87 = load i64, ptr %v86, align 1
  %v88 = getelementptr i64, ptr %arguments, i64 44
  %v89 = load ptr, ptr %v88, align 1
  %v90 = getelementptr i64, ptr %arguments, i64 45
  %v91 = load i64, ptr %v90, align 1
  %v92 = getelementptr i64, ptr %arguments, i64 46
  %v93 = load i64, ptr %v92, align 1
  %v94 = getelementptr i64, ptr %arguments, i64 47
  %v95 = load i64, ptr %v94, align 1
  %v96 = getelementptr i64, ptr %arguments, i64 48
  %v97 = load ptr, ptr %v96, align 1
  %v98 = getelementptr i64, ptr %arguments, i64 49
  %v99 = load i64, ptr %v98, align 1
  %v100 = getelementptr i64, ptr %arguments, i64 50
  %v101 = load i64, ptr %v100, align 1
  %v102 = getelementptr i64, ptr %arguments, i64 51
  %v103 = load i64, ptr %v102, align 1
  %v104 = getelementptr i64, ptr %arguments, i64 52
  %v105 = load i64, ptr %v104, align 1
  %v106 = sext i32 %thread to i64
  %v107 = sext i32 %threads to i64
  %v108 = mul i64 %v106, 32
  %v109 = mul i64 %v107, 32
  %v110 = add i64 %v108, %v3
  %v111 = mul i64 %v49, %v110
  %v112 = sdiv i64 %v111, %v109
  %v113 = add i64 %v108, %v5
  %v114 = mul i64 %v49, %v113
  %v115 = sdiv i64 %v114, %v109
  %v116 = mul i64 %v55, %v57
  store i64 %v112, ptr %cell117
  br label %block118
block118:
  %v121 = load i64, ptr %cell117
  %v122 = icmp slt i64 %v121, %v115
  br i1 %v122, label %block119, label %block120
block119:
  %v123 = load i64, ptr %cell117
  %v124 = sdiv i64 %v123, %v59
  %v125 = srem i64 %v124, %v116
  %v126 = sdiv i64 %v124, %v116
  %v127 = srem i64 %v123, %v59
  %v128 = add i64 %v126, %v127
  %v129 = add i64 %v35, %v128
  %v130 = sdiv i64 %v125, %v57
  %v131 = mul i64 %v130, %v51
  %v132 = add i64 %v37, %v131
  %v133 = add i64 %v132, %v51
  %v134 = call i64 @llvm.smin.i64(i64 %v133, i64 %v43)
  %v135 = srem i64 %v125, %v57
  %v136 = mul i64 %v135, %v53
  %v137 = add i64 %v39, %v136
  %v138 = add i64 %v137, %v53
  %v139 = call i64 @llvm.smin.i64(i64 %v138, i64 %v45)
  %v140 = icmp slt i64 %v129, %v41
  br i1 %v140, label %block141, label %block142
block141:
  store i64 %v132, ptr %cell143
  br label %block144
block144:
  %v147 = load i64, ptr %cell143
  %v148 = icmp slt i64 %v147, %v134
  br i1 %v148, label %block145, label %block146
block145:
  %v149 = load i64, ptr %cell143
  %v150 = sub i64 %v139, 16
  store i64 %v137, ptr %cell151
  br label %block152
block152:
  %v155 = load i64, ptr %cell151
  %v156 = icmp sle i64 %v155, %v150
  br i1 %v156, label %block153, label %block154
block153:
  %v157 = load i64, ptr %cell151
  %v158 = insertelement <16 x i64> poison, i64 %v73, i32 0
  %v159 = shufflevector <16 x i64> %v158, <16 x i64> poison, <16 x i32> zeroinitializer
  %v160 = insertelement <16 x i64> poison, i64 %v75, i32 0
  %v161 = shufflevector <16 x i64> %v160, <16 x i64> poison, <16 x i32> zeroinitializer
  %v162 = insertelement <16 x i64> poison, i64 %v77, i32 0
  %v163 = shufflevector <16 x i64> %v162, <16 x i64> poison, <16 x i32> zeroinitializer
  %v164 = insertelement <16 x i64> poison, i64 %v81, i32 0
  %v165 = shufflevector <16 x i64> %v164, <16 x i64> poison, <16 x i32> zeroinitializer
  %v166 = insertelement <16 x i64> poison, i64 %v83, i32 0
  %v167 = shufflevector <16 x i64> %v166, <16 x i64> poison, <16 x i32> zeroinitializer
  %v168 = insertelement <16 x i64> poison, i64 %v87, i32 0
  %v169 = shufflevector <16 x i64> %v168, <16 x i64> poison, <16 x i32> zeroinitializer
  %v170 = insertelement <16 x i64> poison, i64 %v91, i32 0
  %v171 = shufflevector <16 x i64> %v170, <16 x i64> poison, <16 x i32> zeroinitializer
  %v172 = insertelement <16 x i64> poison, i64 %v93, i32 0
  %v173 = shufflevector <16 x i64> %v172, <16 x i64> poison, <16 x i32> zeroinitializer
  %v174 = insertelement <16 x i64> poison, i64 %v95, i32 0
  %v175 = shufflevector <16 x i64> %v174, <16 x i64> poison, <16 x i32> zeroinitializer
  %v176 = insertelement <16 x i64> poison, i64 %v99, i32 0
  %v177 = shufflevector <16 x i64> %v176, <16 x i64> poison, <16 x i32> zeroinitializer
  %v178 = insertelement <16 x i64> poison, i64 %v101, i32 0
  %v179 = shufflevector <16 x i64> %v178, <16 x i64> poison, <16 x i32> zeroinitializer
  %v180 = insertelement <16 x i64> poison, i64 %v103, i32 0
  %v181 = shufflevector <16 x i64> %v180, <16 x i64> poison, <16 x i32> zeroinitializer
  %v182 = insertelement <16 x i64> poison, i64 %v105, i32 0
  %v183 = shufflevector <16 x i64> %v182, <16 x i64> poison, <16 x i32> zeroinitializer
  %v184 = add i64 %v129, 0
  %v185 = sub i64 %v149, %v11
  %v186 = insertelement <16 x i64> poison, i64 %v185, i32 0
  %v187 = shufflevector <16 x i64> %v186, <16 x i64> poison, <16 x i32> zeroinitializer
  %v188 = add i64 %v129, 0
  %v189 = sub i64 %v157, %v13
  %v190 = insertelement <16 x i64> poison, i64 %v189, i32 0
  %v191 = shufflevector <16 x i64> %v190, <16 x i64> poison, <16 x i32> zeroinitializer
  %v192 = add <16 x i64> %v191, <i64 0, i64 1, i64 2, i64 3, i64 4, i64 5, i64 6, i64 7, i64 8, i64 9, i64 10, i64 11, i64 12, i64 13, i64 14, i64 15>
  %v193 = add <16 x i64> %v163, splat (i64 32)
  %v194 = sub <16 x i64> %v193, splat (i64 1)
  %v195 = add <16 x i64> splat (i64 32), splat (i64 1)
  %v196 = icmp ule <16 x i64> %v195, splat (i64 1)
  %v197 = select <16 x i1> %v196, <16 x i64> splat (i64 1), <16 x i64> splat (i64 32)
  %v198 = extractelement <16 x i64> %v194, i64 0
  %v199 = extractelement <16 x i64> %v197, i64 0
  %v200 = sdiv i64 %v198, %v199
  %v201 = insertelement <16 x i64> poison, i64 %v200, i32 0
  %v202 = shufflevector <16 x i64> %v201, <16 x i64> poison, <16 x i32> zeroinitializer
  %v203 = mul <16 x i64> %v202, splat (i64 32)
  %v204 = icmp ne <16 x i64> %v203, %v194
  %v205 = icmp slt <16 x i64> %v194, splat (i64 0)
  %v206 = zext <16 x i1> %v205 to <16 x i64>
  %v207 = freeze <16 x i64> %v206
  %v208 = icmp ne <16 x i64> %v207, splat (i64 0)
  %v209 = and <16 x i1> %v204, %v208
  %v210 = zext <16 x i1> %v209 to <16 x i64>
  %v211 = freeze <16 x i64> %v210
  %v212 = sub <16 x i64> %v202, %v211
  %v213 = add <16 x i64> splat (i64 32), splat (i64 1)
  %v214 = icmp ule <16 x i64> %v213, splat (i64 1)
  %v215 = select <16 x i1> %v214, <16 x i64> splat (i64 1), <16 x i64> splat (i64 32)
  %v216 = extractelement <16 x i64> %v161, i64 0
  %v217 = extractelement <16 x i64> %v215, i64 0
  %v218 = sdiv i64 %v216, %v217
  %v219 = insertelement <16 x i64> poison, i64 %v218, i32 0
  %v220 = shufflevector <16 x i64> %v219, <16 x i64> poison, <16 x i32> zeroinitializer
  %v221 = mul <16 x i64> %v220, splat (i64 32)
  %v222 = icmp ne <16 x i64> %v221, %v161
  %v223 = icmp slt <16 x i64> %v161, splat (i64 0)
  %v224 = zext <16 x i1> %v223 to <16 x i64>
  %v225 = freeze <16 x i64> %v224
  %v226 = icmp ne <16 x i64> %v225, splat (i64 0)
  %v227 = and <16 x i1> %v222, %v226
  %v228 = zext <16 x i1> %v227 to <16 x i64>
  %v229 = freeze <16 x i64> %v228
  %v230 = sub <16 x i64> %v220, %v229
  %v231 = icmp eq <16 x i64> %v212, splat (i64 0)
  %v232 = icmp eq <16 x i64> %v212, splat (i64 -1)
  %v233 = or <16 x i1> %v231, %v232
  %v234 = mul <16 x i64> %v187, %v212
  %v235 = select <16 x i1> %v233, <16 x i64> splat (i64 3), <16 x i64> splat (i64 0)
  %v236 = select <16 x i1> %v233, <16 x i64> %v234, <16 x i64> splat (i64 0)
  %v237 = icmp eq <16 x i64> %v235, splat (i64 0)
  %v238 = extractelement <16 x i1> %v237, i64 0
  br i1 %v238, label %block239, label %block240
block239:
  %v241 = add <16 x i64> %v212, splat (i64 1)
  %v242 = icmp ule <16 x i64> %v241, splat (i64 1)
  %v243 = select <16 x i1> %v242, <16 x i64> splat (i64 1), <16 x i64> %v212
  %v244 = extractelement <16 x i64> %v187, i64 0
  %v245 = extractelement <16 x i64> %v243, i64 0
  %v246 = sdiv i64 %v244, %v245
  %v247 = insertelement <16 x i64> poison, i64 %v246, i32 0
  %v248 = shufflevector <16 x i64> %v247, <16 x i64> poison, <16 x i32> zeroinitializer
  %v249 = mul <16 x i64> %v248, %v212
  %v250 = icmp ne <16 x i64> %v249, %v187
  %v251 = icmp slt <16 x i64> %v187, splat (i64 0)
  %v252 = icmp slt <16 x i64> %v212, splat (i64 0)
  %v253 = zext <16 x i1> %v251 to <16 x i64>
  %v254 = freeze <16 x i64> %v253
  %v255 = zext <16 x i1> %v252 to <16 x i64>
  %v256 = freeze <16 x i64> %v255
  %v257 = icmp ne <16 x i64> %v254, %v256
  %v258 = and <16 x i1> %v250, %v257
  %v259 = zext <16 x i1> %v258 to <16 x i64>
  %v260 = freeze <16 x i64> %v259
  %v261 = sub <16 x i64> %v248, %v260
  store <16 x i64> %v261, ptr %cell262
  br label %block240
block240:
  %v263 = xor <16 x i1> %v237, splat (i1 1)
  %v264 = extractelement <16 x i1> %v263, i64 0
  br i1 %v264, label %block265, label %block266
block265:
  store <16 x i64> %v236, ptr %cell262
  br label %block266
block266:
  %v267 = load <16 x i64>, ptr %cell262
  %v268 = icmp eq <16 x i64> %v230, splat (i64 0)
  %v269 = icmp eq <16 x i64> %v230, splat (i64 -1)
  %v270 = or <16 x i1> %v268, %v269
  %v271 = mul <16 x i64> %v267, %v230
  %v272 = select <16 x i1> %v270, <16 x i64> splat (i64 3), <16 x i64> splat (i64 0)
  %v273 = select <16 x i1> %v270, <16 x i64> %v271, <16 x i64> splat (i64 0)
  %v274 = icmp eq <16 x i64> %v272, splat (i64 0)
  %v275 = extractelement <16 x i1> %v274, i64 0
  br i1 %v275, label %block276, label %block277
block276:
  %v278 = add <16 x i64> %v230, splat (i64 1)
  %v279 = icmp ule <16 x i64> %v278, splat (i64 1)
  %v280 = select <16 x i1> %v279, <16 x i64> splat (i64 1), <16 x i64> %v230
  %v281 = extractelement <16 x i64> %v267, i64 0
  %v282 = extractelement <16 x i64> %v280, i64 0
  %v283 = sdiv i64 %v281, %v282
  %v284 = insertelement <16 x i64> poison, i64 %v283, i32 0
  %v285 = shufflevector <16 x i64> %v284, <16 x i64> poison, <16 x i32> zeroinitializer
  %v286 = mul <16 x i64> %v285, %v230
  %v287 = icmp ne <16 x i64> %v286, %v267
  %v288 = icmp slt <16 x i64> %v267, splat (i64 0)
  %v289 = icmp slt <16 x i64> %v230, splat (i64 0)
  %v290 = zext <16 x i1> %v288 to <16 x i64>
  %v291 = freeze <16 x i64> %v290
  %v292 = zext <16 x i1> %v289 to <16 x i64>
  %v293 = freeze <16 x i64> %v292
  %v294 = icmp ne <16 x i64> %v291, %v293
  %v295 = and <16 x i1> %v287, %v294
  %v296 = zext <16 x i1> %v295 to <16 x i64>
  %v297 = freeze <16 x i64> %v296
  %v298 = sub <16 x i64> %v285, %v297
  store <16 x i64> %v298, ptr %cell299
  br label %block277
block277:
  %v300 = xor <16 x i1> %v274, splat (i1 1)
  %v301 = extractelement <16 x i1> %v300, i64 0
  br i1 %v301, label %block302, label %block303
block302:
  store <16 x i64> %v273, ptr %cell299
  br label %block303
block303:
  %v304 = load <16 x i64>, ptr %cell299
  %v305 = mul <16 x i64> %v187, %v212
  %v306 = select <16 x i1> %v233, <16 x i64> %v305, <16 x i64> splat (i64 0)
  %v307 = extractelement <16 x i1> %v237, i64 0
  br i1 %v307, label %block308, label %block309
block308:
  %v310 = add <16 x i64> %v212, splat (i64 1)
  %v311 = icmp ule <16 x i64> %v310, splat (i64 1)
  %v312 = select <16 x i1> %v311, <16 x i64> splat (i64 1), <16 x i64> %v212
  %v313 = extractelement <16 x i64> %v187, i64 0
  %v314 = extractelement <16 x i64> %v312, i64 0
  %v315 = sdiv i64 %v313, %v314
  %v316 = insertelement <16 x i64> poison, i64 %v315, i32 0
  %v317 = shufflevector <16 x i64> %v316, <16 x i64> poison, <16 x i32> zeroinitializer
  %v318 = mul <16 x i64> %v317, %v212
  %v319 = icmp ne <16 x i64> %v318, %v187
  %v320 = icmp slt <16 x i64> %v187, splat (i64 0)
  %v321 = icmp slt <16 x i64> %v212, splat (i64 0)
  %v322 = zext <16 x i1> %v320 to <16 x i64>
  %v323 = freeze <16 x i64> %v322
  %v324 = zext <16 x i1> %v321 to <16 x i64>
  %v325 = freeze <16 x i64> %v324
  %v326 = icmp ne <16 x i64> %v323, %v325
  %v327 = and <16 x i1> %v319, %v326
  %v328 = zext <16 x i1> %v327 to <16 x i64>
  %v329 = freeze <16 x i64> %v328
  %v330 = sub <16 x i64> %v317, %v329
  store <16 x i64> %v330, ptr %cell331
  br label %block309
block309:
  %v332 = xor <16 x i1> %v237, splat (i1 1)
  %v333 = extractelement <16 x i1> %v332, i64 0
  br i1 %v333, label %block334, label %block335
block334:
  store <16 x i64> %v306, ptr %cell331
  br label %block335
block335:
  %v336 = load <16 x i64>, ptr %cell331
  %v337 = extractelement <16 x i1> %v268, i64 0
  br i1 %v337, label %block338, label %block339
block338:
  store <16 x i64> splat (i64 0), ptr %cell340
  br label %block339
block339:
  %v341 = xor <16 x i1> %v268, splat (i1 1)
  %v342 = extractelement <16 x i1> %v341, i64 0
  br i1 %v342, label %block343, label %block344
block343:
  %v345 = mul <16 x i64> %v336, %v230
  %v346 = select <16 x i1> %v270, <16 x i64> %v345, <16 x i64> splat (i64 0)
  %v347 = extractelement <16 x i1> %v274, i64 0
  br i1 %v347, label %block348, label %block349
block348:
  %v350 = add <16 x i64> %v230, splat (i64 1)
  %v351 = icmp ule <16 x i64> %v350, splat (i64 1)
  %v352 = select <16 x i1> %v351, <16 x i64> splat (i64 1), <16 x i64> %v230
  %v353 = extractelement <16 x i64> %v336, i64 0
  %v354 = extractelement <16 x i64> %v352, i64 0
  %v355 = sdiv i64 %v353, %v354
  %v356 = insertelement <16 x i64> poison, i64 %v355, i32 0
  %v357 = shufflevector <16 x i64> %v356, <16 x i64> poison, <16 x i32> zeroinitializer
  %v358 = mul <16 x i64> %v357, %v230
  %v359 = icmp ne <16 x i64> %v358, %v336
  %v360 = icmp slt <16 x i64> %v336, splat (i64 0)
  %v361 = icmp slt <16 x i64> %v230, splat (i64 0)
  %v362 = zext <16 x i1> %v360 to <16 x i64>
  %v363 = freeze <16 x i64> %v362
  %v364 = zext <16 x i1> %v361 to <16 x i64>
  %v365 = freeze <16 x i64> %v364
  %v366 = icmp ne <16 x i64> %v363, %v365
  %v367 = and <16 x i1> %v359, %v366
  %v368 = zext <16 x i1> %v367 to <16 x i64>
  %v369 = freeze <16 x i64> %v368
  %v370 = sub <16 x i64> %v357, %v369
  store <16 x i64> %v370, ptr %cell371
  br label %block349
block349:
  %v372 = xor <16 x i1> %v274, splat (i1 1)
  %v373 = extractelement <16 x i1> %v372, i64 0
  br i1 %v373, label %block374, label %block375
block374:
  store <16 x i64> %v346, ptr %cell371
  br label %block375
block375:
  %v376 = load <16 x i64>, ptr %cell371
  %v377 = mul <16 x i64> %v376, %v230
  %v378 = sub <16 x i64> %v336, %v377
  store <16 x i64> %v378, ptr %cell340
  br label %block344
block344:
  %v379 = load <16 x i64>, ptr %cell340
  %v380 = extractelement <16 x i1> %v231, i64 0
  br i1 %v380, label %block381, label %block382
block381:
  store <16 x i64> splat (i64 0), ptr %cell383
  br label %block382
block382:
  %v384 = xor <16 x i1> %v231, splat (i1 1)
  %v385 = extractelement <16 x i1> %v384, i64 0
  br i1 %v385, label %block386, label %block387
block386:
  %v388 = mul <16 x i64> %v187, %v212
  %v389 = select <16 x i1> %v233, <16 x i64> %v388, <16 x i64> splat (i64 0)
  %v390 = extractelement <16 x i1> %v237, i64 0
  br i1 %v390, label %block391, label %block392
block391:
  %v393 = add <16 x i64> %v212, splat (i64 1)
  %v394 = icmp ule <16 x i64> %v393, splat (i64 1)
  %v395 = select <16 x i1> %v394, <16 x i64> splat (i64 1), <16 x i64> %v212
  %v396 = extractelement <16 x i64> %v187, i64 0
  %v397 = extractelement <16 x i64> %v395, i64 0
  %v398 = sdiv i64 %v396, %v397
  %v399 = insertelement <16 x i64> poison, i64 %v398, i32 0
  %v400 = shufflevector <16 x i64> %v399, <16 x i64> poison, <16 x i32> zeroinitializer
  %v401 = mul <16 x i64> %v400, %v212
  %v402 = icmp ne <16 x i64> %v401, %v187
  %v403 = icmp slt <16 x i64> %v187, splat (i64 0)
  %v404 = icmp slt <16 x i64> %v212, splat (i64 0)
  %v405 = zext <16 x i1> %v403 to <16 x i64>
  %v406 = freeze <16 x i64> %v405
  %v407 = zext <16 x i1> %v404 to <16 x i64>
  %v408 = freeze <16 x i64> %v407
  %v409 = icmp ne <16 x i64> %v406, %v408
  %v410 = and <16 x i1> %v402, %v409
  %v411 = zext <16 x i1> %v410 to <16 x i64>
  %v412 = freeze <16 x i64> %v411
  %v413 = sub <16 x i64> %v400, %v412
  store <16 x i64> %v413, ptr %cell414
  br label %block392
block392:
  %v415 = xor <16 x i1> %v237, splat (i1 1)
  %v416 = extractelement <16 x i1> %v415, i64 0
  br i1 %v416, label %block417, label %block418
block417:
  store <16 x i64> %v389, ptr %cell414
  br label %block418
block418:
  %v419 = load <16 x i64>, ptr %cell414
  %v420 = mul <16 x i64> %v419, %v212
  %v421 = sub <16 x i64> %v187, %v420
  store <16 x i64> %v421, ptr %cell383
  br label %block387
block387:
  %v422 = load <16 x i64>, ptr %cell383
  %v423 = mul <16 x i64> %v422, splat (i64 32)
  %v424 = sub <16 x i64> %v163, splat (i64 32)
  %v425 = icmp slt <16 x i64> %v424, %v423
  %v426 = select <16 x i1> %v425, <16 x i64> %v424, <16 x i64> %v423
  %v427 = add <16 x i64> %v181, %v379
  %v428 = mul <16 x i64> %v427, splat (i64 32)
  %v429 = sitofp <16 x i64> %v426 to <16 x float>
  %v430 = freeze <16 x float> %v429
  %v431 = fadd <16 x float> %v430, splat (float 0x402F000000000000)
  %v432 = sitofp <16 x i64> %v163 to <16 x float>
  %v433 = freeze <16 x float> %v432
  %v434 = fdiv <16 x float> %v431, %v433
  %v435 = fsub <16 x float> %v434, splat (float 0x3FE0000000000000)
  %v436 = sitofp <16 x i64> %v428 to <16 x float>
  %v437 = freeze <16 x float> %v436
  %v438 = fadd <16 x float> %v437, splat (float 0x402F000000000000)
  %v439 = sitofp <16 x i64> %v183 to <16 x float>
  %v440 = freeze <16 x float> %v439
  %v441 = fdiv <16 x float> %v438, %v440
  %v442 = fsub <16 x float> %v441, splat (float 0x3FE0000000000000)
  %v443 = fmul <16 x float> %v435, %v435
  %v444 = fmul <16 x float> %v442, %v442
  %v445 = fmul <16 x float> %v435, %v442
  %v446 = icmp ult <16 x i64> %v304, %v171
  %v447 = mul <16 x i64> %v304, %v173
  %v448 = mul <16 x i64> %v447, %v175
  %v449 = xor <16 x i1> %v446, splat (i1 1)
  %v450 = extractelement <16 x i1> %v449, i64 0
  br i1 %v450, label %block451, label %block452
block451:
  store i64 1, ptr %v69
  br label %block452
block452:
  store <16 x float> zeroinitializer, ptr %cell453
  %v454 = extractelement <16 x i1> %v446, i64 0
  br i1 %v454, label %block455, label %block456
block455:
  %v457 = extractelement <16 x i64> %v448, i64 0
  %v458 = getelementptr float, ptr %v89, i64 %v457
  %v459 = load <1 x float>, ptr %v458, align 4
  %v460 = shufflevector <1 x float> %v459, <1 x float> %v459, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v460, ptr %cell453
  br label %block456
block456:
  %v461 = load <16 x float>, ptr %cell453
  %v462 = add <16 x i64> %v448, splat (i64 1)
  store <16 x float> zeroinitializer, ptr %cell463
  %v464 = extractelement <16 x i1> %v446, i64 0
  br i1 %v464, label %block465, label %block466
block465:
  %v467 = extractelement <16 x i64> %v462, i64 0
  %v468 = getelementptr float, ptr %v89, i64 %v467
  %v469 = load <1 x float>, ptr %v468, align 4
  %v470 = shufflevector <1 x float> %v469, <1 x float> %v469, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v470, ptr %cell463
  br label %block466
block466:
  %v471 = load <16 x float>, ptr %cell463
  %v472 = add <16 x i64> %v448, splat (i64 2)
  store <16 x float> zeroinitializer, ptr %cell473
  %v474 = extractelement <16 x i1> %v446, i64 0
  br i1 %v474, label %block475, label %block476
block475:
  %v477 = extractelement <16 x i64> %v472, i64 0
  %v478 = getelementptr float, ptr %v89, i64 %v477
  %v479 = load <1 x float>, ptr %v478, align 4
  %v480 = shufflevector <1 x float> %v479, <1 x float> %v479, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v480, ptr %cell473
  br label %block476
block476:
  %v481 = load <16 x float>, ptr %cell473
  %v482 = add <16 x i64> %v448, splat (i64 3)
  store <16 x float> zeroinitializer, ptr %cell483
  %v484 = extractelement <16 x i1> %v446, i64 0
  br i1 %v484, label %block485, label %block486
block485:
  %v487 = extractelement <16 x i64> %v482, i64 0
  %v488 = getelementptr float, ptr %v89, i64 %v487
  %v489 = load <1 x float>, ptr %v488, align 4
  %v490 = shufflevector <1 x float> %v489, <1 x float> %v489, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v490, ptr %cell483
  br label %block486
block486:
  %v491 = load <16 x float>, ptr %cell483
  %v492 = add <16 x i64> %v448, splat (i64 4)
  store <16 x float> zeroinitializer, ptr %cell493
  %v494 = extractelement <16 x i1> %v446, i64 0
  br i1 %v494, label %block495, label %block496
block495:
  %v497 = extractelement <16 x i64> %v492, i64 0
  %v498 = getelementptr float, ptr %v89, i64 %v497
  %v499 = load <1 x float>, ptr %v498, align 4
  %v500 = shufflevector <1 x float> %v499, <1 x float> %v499, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v500, ptr %cell493
  br label %block496
block496:
  %v501 = load <16 x float>, ptr %cell493
  %v502 = add <16 x i64> %v448, splat (i64 5)
  store <16 x float> zeroinitializer, ptr %cell503
  %v504 = extractelement <16 x i1> %v446, i64 0
  br i1 %v504, label %block505, label %block506
block505:
  %v507 = extractelement <16 x i64> %v502, i64 0
  %v508 = getelementptr float, ptr %v89, i64 %v507
  %v509 = load <1 x float>, ptr %v508, align 4
  %v510 = shufflevector <1 x float> %v509, <1 x float> %v509, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v510, ptr %cell503
  br label %block506
block506:
  %v511 = load <16 x float>, ptr %cell503
  %v512 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v471, <16 x float> %v435, <16 x float> %v461)
  %v513 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v481, <16 x float> %v443, <16 x float> %v512)
  %v514 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v491, <16 x float> %v442, <16 x float> %v513)
  %v515 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v501, <16 x float> %v444, <16 x float> %v514)
  %v516 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v511, <16 x float> %v445, <16 x float> %v515)
  %v517 = fmul <16 x float> splat (float 0xC060000000000000), %v516
  %v518 = call <16 x float> @llvm.rint.v16f32(<16 x float> %v517)
  %v519 = fptosi <16 x float> %v518 to <16 x i64>
  %v520 = freeze <16 x i64> %v519
  %v521 = add <16 x i64> %v447, splat (i64 1)
  %v522 = mul <16 x i64> %v521, %v175
  store <16 x float> zeroinitializer, ptr %cell523
  %v524 = extractelement <16 x i1> %v446, i64 0
  br i1 %v524, label %block525, label %block526
block525:
  %v527 = extractelement <16 x i64> %v522, i64 0
  %v528 = getelementptr float, ptr %v89, i64 %v527
  %v529 = load <1 x float>, ptr %v528, align 4
  %v530 = shufflevector <1 x float> %v529, <1 x float> %v529, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v530, ptr %cell523
  br label %block526
block526:
  %v531 = load <16 x float>, ptr %cell523
  %v532 = add <16 x i64> %v522, splat (i64 1)
  store <16 x float> zeroinitializer, ptr %cell533
  %v534 = extractelement <16 x i1> %v446, i64 0
  br i1 %v534, label %block535, label %block536
block535:
  %v537 = extractelement <16 x i64> %v532, i64 0
  %v538 = getelementptr float, ptr %v89, i64 %v537
  %v539 = load <1 x float>, ptr %v538, align 4
  %v540 = shufflevector <1 x float> %v539, <1 x float> %v539, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v540, ptr %cell533
  br label %block536
block536:
  %v541 = load <16 x float>, ptr %cell533
  %v542 = add <16 x i64> %v522, splat (i64 2)
  store <16 x float> zeroinitializer, ptr %cell543
  %v544 = extractelement <16 x i1> %v446, i64 0
  br i1 %v544, label %block545, label %block546
block545:
  %v547 = extractelement <16 x i64> %v542, i64 0
  %v548 = getelementptr float, ptr %v89, i64 %v547
  %v549 = load <1 x float>, ptr %v548, align 4
  %v550 = shufflevector <1 x float> %v549, <1 x float> %v549, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v550, ptr %cell543
  br label %block546
block546:
  %v551 = load <16 x float>, ptr %cell543
  %v552 = add <16 x i64> %v522, splat (i64 3)
  store <16 x float> zeroinitializer, ptr %cell553
  %v554 = extractelement <16 x i1> %v446, i64 0
  br i1 %v554, label %block555, label %block556
block555:
  %v557 = extractelement <16 x i64> %v552, i64 0
  %v558 = getelementptr float, ptr %v89, i64 %v557
  %v559 = load <1 x float>, ptr %v558, align 4
  %v560 = shufflevector <1 x float> %v559, <1 x float> %v559, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v560, ptr %cell553
  br label %block556
block556:
  %v561 = load <16 x float>, ptr %cell553
  %v562 = add <16 x i64> %v522, splat (i64 4)
  store <16 x float> zeroinitializer, ptr %cell563
  %v564 = extractelement <16 x i1> %v446, i64 0
  br i1 %v564, label %block565, label %block566
block565:
  %v567 = extractelement <16 x i64> %v562, i64 0
  %v568 = getelementptr float, ptr %v89, i64 %v567
  %v569 = load <1 x float>, ptr %v568, align 4
  %v570 = shufflevector <1 x float> %v569, <1 x float> %v569, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v570, ptr %cell563
  br label %block566
block566:
  %v571 = load <16 x float>, ptr %cell563
  %v572 = add <16 x i64> %v522, splat (i64 5)
  store <16 x float> zeroinitializer, ptr %cell573
  %v574 = extractelement <16 x i1> %v446, i64 0
  br i1 %v574, label %block575, label %block576
block575:
  %v577 = extractelement <16 x i64> %v572, i64 0
  %v578 = getelementptr float, ptr %v89, i64 %v577
  %v579 = load <1 x float>, ptr %v578, align 4
  %v580 = shufflevector <1 x float> %v579, <1 x float> %v579, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v580, ptr %cell573
  br label %block576
block576:
  %v581 = load <16 x float>, ptr %cell573
  %v582 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v541, <16 x float> %v435, <16 x float> %v531)
  %v583 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v551, <16 x float> %v443, <16 x float> %v582)
  %v584 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v561, <16 x float> %v442, <16 x float> %v583)
  %v585 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v571, <16 x float> %v444, <16 x float> %v584)
  %v586 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v581, <16 x float> %v445, <16 x float> %v585)
  %v587 = fmul <16 x float> splat (float 0xC060000000000000), %v586
  %v588 = call <16 x float> @llvm.rint.v16f32(<16 x float> %v587)
  %v589 = fptosi <16 x float> %v588 to <16 x i64>
  %v590 = freeze <16 x i64> %v589
  %v591 = add <16 x i64> splat (i64 128), splat (i64 1)
  %v592 = icmp ule <16 x i64> %v591, splat (i64 1)
  %v593 = select <16 x i1> %v592, <16 x i64> splat (i64 1), <16 x i64> splat (i64 128)
  %v594 = extractelement <16 x i64> %v520, i64 0
  %v595 = extractelement <16 x i64> %v593, i64 0
  %v596 = sdiv i64 %v594, %v595
  %v597 = insertelement <16 x i64> poison, i64 %v596, i32 0
  %v598 = shufflevector <16 x i64> %v597, <16 x i64> poison, <16 x i32> zeroinitializer
  %v599 = mul <16 x i64> %v598, splat (i64 128)
  %v600 = icmp ne <16 x i64> %v599, %v520
  %v601 = icmp slt <16 x i64> %v520, splat (i64 0)
  %v602 = zext <16 x i1> %v601 to <16 x i64>
  %v603 = freeze <16 x i64> %v602
  %v604 = icmp ne <16 x i64> %v603, splat (i64 0)
  %v605 = and <16 x i1> %v600, %v604
  %v606 = zext <16 x i1> %v605 to <16 x i64>
  %v607 = freeze <16 x i64> %v606
  %v608 = sub <16 x i64> %v598, %v607
  %v609 = mul <16 x i64> %v608, splat (i64 128)
  %v610 = sub <16 x i64> %v520, %v609
  %v611 = icmp ult <16 x i64> %v610, %v177
  %v612 = mul <16 x i64> %v610, %v179
  %v613 = xor <16 x i1> %v611, splat (i1 1)
  %v614 = extractelement <16 x i1> %v613, i64 0
  br i1 %v614, label %block615, label %block616
block615:
  store i64 2, ptr %v69
  br label %block616
block616:
  store <16 x float> zeroinitializer, ptr %cell617
  %v618 = extractelement <16 x i1> %v611, i64 0
  br i1 %v618, label %block619, label %block620
block619:
  %v621 = extractelement <16 x i64> %v612, i64 0
  %v622 = getelementptr float, ptr %v97, i64 %v621
  %v623 = load <1 x float>, ptr %v622, align 4
  %v624 = shufflevector <1 x float> %v623, <1 x float> %v623, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v624, ptr %cell617
  br label %block620
block620:
  %v625 = load <16 x float>, ptr %cell617
  %v626 = add <16 x i64> %v612, splat (i64 1)
  store <16 x float> zeroinitializer, ptr %cell627
  %v628 = extractelement <16 x i1> %v611, i64 0
  br i1 %v628, label %block629, label %block630
block629:
  %v631 = extractelement <16 x i64> %v626, i64 0
  %v632 = getelementptr float, ptr %v97, i64 %v631
  %v633 = load <1 x float>, ptr %v632, align 4
  %v634 = shufflevector <1 x float> %v633, <1 x float> %v633, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v634, ptr %cell627
  br label %block630
block630:
  %v635 = load <16 x float>, ptr %cell627
  %v636 = add <16 x i64> %v612, splat (i64 2)
  store <16 x float> zeroinitializer, ptr %cell637
  %v638 = extractelement <16 x i1> %v611, i64 0
  br i1 %v638, label %block639, label %block640
block639:
  %v641 = extractelement <16 x i64> %v636, i64 0
  %v642 = getelementptr float, ptr %v97, i64 %v641
  %v643 = load <1 x float>, ptr %v642, align 4
  %v644 = shufflevector <1 x float> %v643, <1 x float> %v643, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v644, ptr %cell637
  br label %block640
block640:
  %v645 = load <16 x float>, ptr %cell637
  %v646 = add <16 x i64> %v612, splat (i64 3)
  store <16 x float> zeroinitializer, ptr %cell647
  %v648 = extractelement <16 x i1> %v611, i64 0
  br i1 %v648, label %block649, label %block650
block649:
  %v651 = extractelement <16 x i64> %v646, i64 0
  %v652 = getelementptr float, ptr %v97, i64 %v651
  %v653 = load <1 x float>, ptr %v652, align 4
  %v654 = shufflevector <1 x float> %v653, <1 x float> %v653, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v654, ptr %cell647
  br label %block650
block650:
  %v655 = load <16 x float>, ptr %cell647
  %v656 = add <16 x i64> %v612, splat (i64 4)
  store <16 x float> zeroinitializer, ptr %cell657
  %v658 = extractelement <16 x i1> %v611, i64 0
  br i1 %v658, label %block659, label %block660
block659:
  %v661 = extractelement <16 x i64> %v656, i64 0
  %v662 = getelementptr float, ptr %v97, i64 %v661
  %v663 = load <1 x float>, ptr %v662, align 4
  %v664 = shufflevector <1 x float> %v663, <1 x float> %v663, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v664, ptr %cell657
  br label %block660
block660:
  %v665 = load <16 x float>, ptr %cell657
  %v666 = add <16 x i64> %v612, splat (i64 5)
  store <16 x float> zeroinitializer, ptr %cell667
  %v668 = extractelement <16 x i1> %v611, i64 0
  br i1 %v668, label %block669, label %block670
block669:
  %v671 = extractelement <16 x i64> %v666, i64 0
  %v672 = getelementptr float, ptr %v97, i64 %v671
  %v673 = load <1 x float>, ptr %v672, align 4
  %v674 = shufflevector <1 x float> %v673, <1 x float> %v673, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v674, ptr %cell667
  br label %block670
block670:
  %v675 = load <16 x float>, ptr %cell667
  %v676 = add <16 x i64> splat (i64 128), splat (i64 1)
  %v677 = icmp ule <16 x i64> %v676, splat (i64 1)
  %v678 = select <16 x i1> %v677, <16 x i64> splat (i64 1), <16 x i64> splat (i64 128)
  %v679 = extractelement <16 x i64> %v590, i64 0
  %v680 = extractelement <16 x i64> %v678, i64 0
  %v681 = sdiv i64 %v679, %v680
  %v682 = insertelement <16 x i64> poison, i64 %v681, i32 0
  %v683 = shufflevector <16 x i64> %v682, <16 x i64> poison, <16 x i32> zeroinitializer
  %v684 = mul <16 x i64> %v683, splat (i64 128)
  %v685 = icmp ne <16 x i64> %v684, %v590
  %v686 = icmp slt <16 x i64> %v590, splat (i64 0)
  %v687 = zext <16 x i1> %v686 to <16 x i64>
  %v688 = freeze <16 x i64> %v687
  %v689 = icmp ne <16 x i64> %v688, splat (i64 0)
  %v690 = and <16 x i1> %v685, %v689
  %v691 = zext <16 x i1> %v690 to <16 x i64>
  %v692 = freeze <16 x i64> %v691
  %v693 = sub <16 x i64> %v683, %v692
  %v694 = mul <16 x i64> %v693, splat (i64 128)
  %v695 = sub <16 x i64> %v590, %v694
  %v696 = icmp ult <16 x i64> %v695, %v177
  %v697 = mul <16 x i64> %v695, %v179
  %v698 = xor <16 x i1> %v696, splat (i1 1)
  %v699 = extractelement <16 x i1> %v698, i64 0
  br i1 %v699, label %block700, label %block701
block700:
  store i64 3, ptr %v69
  br label %block701
block701:
  store <16 x float> zeroinitializer, ptr %cell702
  %v703 = extractelement <16 x i1> %v696, i64 0
  br i1 %v703, label %block704, label %block705
block704:
  %v706 = extractelement <16 x i64> %v697, i64 0
  %v707 = getelementptr float, ptr %v97, i64 %v706
  %v708 = load <1 x float>, ptr %v707, align 4
  %v709 = shufflevector <1 x float> %v708, <1 x float> %v708, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v709, ptr %cell702
  br label %block705
block705:
  %v710 = load <16 x float>, ptr %cell702
  %v711 = add <16 x i64> %v697, splat (i64 1)
  store <16 x float> zeroinitializer, ptr %cell712
  %v713 = extractelement <16 x i1> %v696, i64 0
  br i1 %v713, label %block714, label %block715
block714:
  %v716 = extractelement <16 x i64> %v711, i64 0
  %v717 = getelementptr float, ptr %v97, i64 %v716
  %v718 = load <1 x float>, ptr %v717, align 4
  %v719 = shufflevector <1 x float> %v718, <1 x float> %v718, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v719, ptr %cell712
  br label %block715
block715:
  %v720 = load <16 x float>, ptr %cell712
  %v721 = add <16 x i64> %v697, splat (i64 2)
  store <16 x float> zeroinitializer, ptr %cell722
  %v723 = extractelement <16 x i1> %v696, i64 0
  br i1 %v723, label %block724, label %block725
block724:
  %v726 = extractelement <16 x i64> %v721, i64 0
  %v727 = getelementptr float, ptr %v97, i64 %v726
  %v728 = load <1 x float>, ptr %v727, align 4
  %v729 = shufflevector <1 x float> %v728, <1 x float> %v728, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v729, ptr %cell722
  br label %block725
block725:
  %v730 = load <16 x float>, ptr %cell722
  %v731 = add <16 x i64> %v697, splat (i64 3)
  store <16 x float> zeroinitializer, ptr %cell732
  %v733 = extractelement <16 x i1> %v696, i64 0
  br i1 %v733, label %block734, label %block735
block734:
  %v736 = extractelement <16 x i64> %v731, i64 0
  %v737 = getelementptr float, ptr %v97, i64 %v736
  %v738 = load <1 x float>, ptr %v737, align 4
  %v739 = shufflevector <1 x float> %v738, <1 x float> %v738, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v739, ptr %cell732
  br label %block735
block735:
  %v740 = load <16 x float>, ptr %cell732
  %v741 = add <16 x i64> %v697, splat (i64 4)
  store <16 x float> zeroinitializer, ptr %cell742
  %v743 = extractelement <16 x i1> %v696, i64 0
  br i1 %v743, label %block744, label %block745
block744:
  %v746 = extractelement <16 x i64> %v741, i64 0
  %v747 = getelementptr float, ptr %v97, i64 %v746
  %v748 = load <1 x float>, ptr %v747, align 4
  %v749 = shufflevector <1 x float> %v748, <1 x float> %v748, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v749, ptr %cell742
  br label %block745
block745:
  %v750 = load <16 x float>, ptr %cell742
  %v751 = add <16 x i64> %v697, splat (i64 5)
  store <16 x float> zeroinitializer, ptr %cell752
  %v753 = extractelement <16 x i1> %v696, i64 0
  br i1 %v753, label %block754, label %block755
block754:
  %v756 = extractelement <16 x i64> %v751, i64 0
  %v757 = getelementptr float, ptr %v97, i64 %v756
  %v758 = load <1 x float>, ptr %v757, align 4
  %v759 = shufflevector <1 x float> %v758, <1 x float> %v758, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v759, ptr %cell752
  br label %block755
block755:
  %v760 = load <16 x float>, ptr %cell752
  %v761 = add <16 x i64> %v426, %v608
  %v762 = sub <16 x i64> %v761, splat (i64 3)
  %v763 = add <16 x i64> %v762, splat (i64 1)
  %v764 = add <16 x i64> %v428, %v693
  %v765 = sub <16 x i64> %v764, splat (i64 3)
  %v766 = add <16 x i64> %v765, splat (i64 1)
  %v767 = mul <16 x i64> %v766, %v163
  %v768 = add <16 x i64> %v767, %v763
  %v769 = icmp eq <16 x i64> %v169, splat (i64 0)
  %v770 = extractelement <16 x i1> %v769, i64 0
  br i1 %v770, label %block771, label %block772
block771:
  store <16 x i64> splat (i64 0), ptr %cell773
  br label %block772
block772:
  %v774 = xor <16 x i1> %v769, splat (i1 1)
  %v775 = extractelement <16 x i1> %v774, i64 0
  br i1 %v775, label %block776, label %block777
block776:
  %v778 = icmp eq <16 x i64> %v169, splat (i64 -1)
  %v779 = or <16 x i1> %v769, %v778
  %v780 = mul <16 x i64> %v768, %v169
  %v781 = select <16 x i1> %v779, <16 x i64> splat (i64 3), <16 x i64> splat (i64 0)
  %v782 = select <16 x i1> %v779, <16 x i64> %v780, <16 x i64> splat (i64 0)
  %v783 = icmp eq <16 x i64> %v781, splat (i64 0)
  %v784 = extractelement <16 x i1> %v783, i64 0
  br i1 %v784, label %block785, label %block786
block785:
  %v787 = add <16 x i64> %v169, splat (i64 1)
  %v788 = icmp ule <16 x i64> %v787, splat (i64 1)
  %v789 = select <16 x i1> %v788, <16 x i64> splat (i64 1), <16 x i64> %v169
  %v790 = extractelement <16 x i64> %v768, i64 0
  %v791 = extractelement <16 x i64> %v789, i64 0
  %v792 = sdiv i64 %v790, %v791
  %v793 = insertelement <16 x i64> poison, i64 %v792, i32 0
  %v794 = shufflevector <16 x i64> %v793, <16 x i64> poison, <16 x i32> zeroinitializer
  %v795 = mul <16 x i64> %v794, %v169
  %v796 = icmp ne <16 x i64> %v795, %v768
  %v797 = icmp slt <16 x i64> %v768, splat (i64 0)
  %v798 = icmp slt <16 x i64> %v169, splat (i64 0)
  %v799 = zext <16 x i1> %v797 to <16 x i64>
  %v800 = freeze <16 x i64> %v799
  %v801 = zext <16 x i1> %v798 to <16 x i64>
  %v802 = freeze <16 x i64> %v801
  %v803 = icmp ne <16 x i64> %v800, %v802
  %v804 = and <16 x i1> %v796, %v803
  %v805 = zext <16 x i1> %v804 to <16 x i64>
  %v806 = freeze <16 x i64> %v805
  %v807 = sub <16 x i64> %v794, %v806
  store <16 x i64> %v807, ptr %cell808
  br label %block786
block786:
  %v809 = xor <16 x i1> %v783, splat (i1 1)
  %v810 = extractelement <16 x i1> %v809, i64 0
  br i1 %v810, label %block811, label %block812
block811:
  store <16 x i64> %v782, ptr %cell808
  br label %block812
block812:
  %v813 = load <16 x i64>, ptr %cell808
  %v814 = mul <16 x i64> %v813, %v169
  %v815 = sub <16 x i64> %v768, %v814
  store <16 x i64> %v815, ptr %cell773
  br label %block777
block777:
  %v816 = load <16 x i64>, ptr %cell773
  store <16 x i64> splat (i64 0), ptr %cell817
  store <16 x i64> splat (i64 -5), ptr %cell818
  store <16 x float> splat (float 0x0000000000000000), ptr %cell819
  store <16 x float> splat (float 0x0000000000000000), ptr %cell820
  store <16 x float> splat (float 0x0000000000000000), ptr %cell821
  store <16 x float> splat (float 0x0000000000000000), ptr %cell822
  store <16 x float> splat (float 0x0000000000000000), ptr %cell823
  store <16 x i64> %v816, ptr %cell824
  store <16 x i1> splat (i1 1), ptr %cell825
  br label %block826
block826:
  %v829 = load <16 x i64>, ptr %cell817
  %v830 = load <16 x i64>, ptr %cell818
  %v831 = load <16 x float>, ptr %cell819
  %v832 = load <16 x float>, ptr %cell820
  %v833 = load <16 x float>, ptr %cell821
  %v834 = load <16 x float>, ptr %cell822
  %v835 = load <16 x float>, ptr %cell823
  %v836 = load <16 x i64>, ptr %cell824
  %v837 = icmp eq <16 x i64> %v829, splat (i64 0)
  %v838 = icmp slt <16 x i64> %v830, splat (i64 32)
  %v839 = select <16 x i1> %v837, <16 x i1> %v838, <16 x i1> splat (i1 0)
  %v840 = extractelement <16 x i1> %v839, i64 0
  br i1 %v840, label %block827, label %block828
block827:
  %v841 = add <16 x i64> %v830, splat (i64 1)
  %v842 = add <16 x i64> %v836, %v192
  %v843 = add <16 x i64> %v842, splat (i64 1)
  %v844 = add <16 x i64> %v842, splat (i64 2)
  %v845 = add <16 x i64> %v842, splat (i64 3)
  %v846 = add <16 x i64> %v842, splat (i64 4)
  %v847 = add <16 x i64> %v842, splat (i64 5)
  %v848 = add <16 x i64> %v836, splat (i64 32)
  %v849 = add <16 x i64> %v848, splat (i64 6)
  %v850 = icmp sle <16 x i64> %v849, %v169
  %v851 = extractelement <16 x i1> %v850, i64 0
  br i1 %v851, label %block852, label %block853
block852:
  %v854 = icmp ult <16 x i64> %v304, %v165
  %v855 = icmp ult <16 x i64> %v842, %v167
  %v856 = mul <16 x i64> %v304, %v167
  %v857 = add <16 x i64> %v856, %v842
  %v858 = and <16 x i1> %v854, %v855
  %v859 = xor <16 x i1> %v858, splat (i1 1)
  %v860 = bitcast <16 x i1> %v859 to i16
  %v861 = icmp ne i16 %v860, 0
  br i1 %v861, label %block862, label %block863
block862:
  store i64 4, ptr %v69
  br label %block863
block863:
  %v864 = extractelement <16 x i64> %v857, i64 0
  %v865 = getelementptr i8, ptr %v79, i64 %v864
  %v866 = call <16 x i8> @llvm.masked.load.v16i8.p0(ptr %v865, i32 1, <16 x i1> %v858, <16 x i8> zeroinitializer)
  %v867 = zext <16 x i8> %v866 to <16 x i64>
  %v868 = icmp ult <16 x i64> %v842, %v169
  %v869 = xor <16 x i1> %v868, splat (i1 1)
  %v870 = bitcast <16 x i1> %v869 to i16
  %v871 = icmp ne i16 %v870, 0
  br i1 %v871, label %block872, label %block873
block872:
  store i64 5, ptr %v69
  br label %block873
block873:
  %v874 = extractelement <16 x i64> %v842, i64 0
  %v875 = getelementptr float, ptr %v85, i64 %v874
  %v876 = call <16 x float> @llvm.masked.load.v16f32.p0(ptr %v875, i32 4, <16 x i1> %v868, <16 x float> zeroinitializer)
  %v877 = sitofp <16 x i64> %v867 to <16 x float>
  %v878 = freeze <16 x float> %v877
  %v879 = fmul <16 x float> %v878, %v876
  %v880 = fmul <16 x float> %v879, %v625
  %v881 = icmp ult <16 x i64> %v843, %v167
  %v882 = add <16 x i64> %v856, %v843
  %v883 = and <16 x i1> %v854, %v881
  %v884 = xor <16 x i1> %v883, splat (i1 1)
  %v885 = bitcast <16 x i1> %v884 to i16
  %v886 = icmp ne i16 %v885, 0
  br i1 %v886, label %block887, label %block888
block887:
  store i64 4, ptr %v69
  br label %block888
block888:
  %v889 = extractelement <16 x i64> %v882, i64 0
  %v890 = getelementptr i8, ptr %v79, i64 %v889
  %v891 = call <16 x i8> @llvm.masked.load.v16i8.p0(ptr %v890, i32 1, <16 x i1> %v883, <16 x i8> zeroinitializer)
  %v892 = zext <16 x i8> %v891 to <16 x i64>
  %v893 = icmp ult <16 x i64> %v843, %v169
  %v894 = xor <16 x i1> %v893, splat (i1 1)
  %v895 = bitcast <16 x i1> %v894 to i16
  %v896 = icmp ne i16 %v895, 0
  br i1 %v896, label %block897, label %block898
block897:
  store i64 5, ptr %v69
  br label %block898
block898:
  %v899 = extractelement <16 x i64> %v843, i64 0
  %v900 = getelementptr float, ptr %v85, i64 %v899
  %v901 = call <16 x float> @llvm.masked.load.v16f32.p0(ptr %v900, i32 4, <16 x i1> %v893, <16 x float> zeroinitializer)
  %v902 = sitofp <16 x i64> %v892 to <16 x float>
  %v903 = freeze <16 x float> %v902
  %v904 = fmul <16 x float> %v903, %v901
  %v905 = icmp ult <16 x i64> %v844, %v167
  %v906 = add <16 x i64> %v856, %v844
  %v907 = and <16 x i1> %v854, %v905
  %v908 = xor <16 x i1> %v907, splat (i1 1)
  %v909 = bitcast <16 x i1> %v908 to i16
  %v910 = icmp ne i16 %v909, 0
  br i1 %v910, label %block911, label %block912
block911:
  store i64 4, ptr %v69
  br label %block912
block912:
  %v913 = extractelement <16 x i64> %v906, i64 0
  %v914 = getelementptr i8, ptr %v79, i64 %v913
  %v915 = call <16 x i8> @llvm.masked.load.v16i8.p0(ptr %v914, i32 1, <16 x i1> %v907, <16 x i8> zeroinitializer)
  %v916 = zext <16 x i8> %v915 to <16 x i64>
  %v917 = icmp ult <16 x i64> %v844, %v169
  %v918 = xor <16 x i1> %v917, splat (i1 1)
  %v919 = bitcast <16 x i1> %v918 to i16
  %v920 = icmp ne i16 %v919, 0
  br i1 %v920, label %block921, label %block922
block921:
  store i64 5, ptr %v69
  br label %block922
block922:
  %v923 = extractelement <16 x i64> %v844, i64 0
  %v924 = getelementptr float, ptr %v85, i64 %v923
  %v925 = call <16 x float> @llvm.masked.load.v16f32.p0(ptr %v924, i32 4, <16 x i1> %v917, <16 x float> zeroinitializer)
  %v926 = sitofp <16 x i64> %v916 to <16 x float>
  %v927 = freeze <16 x float> %v926
  %v928 = fmul <16 x float> %v927, %v925
  %v929 = icmp ult <16 x i64> %v845, %v167
  %v930 = add <16 x i64> %v856, %v845
  %v931 = and <16 x i1> %v854, %v929
  %v932 = xor <16 x i1> %v931, splat (i1 1)
  %v933 = bitcast <16 x i1> %v932 to i16
  %v934 = icmp ne i16 %v933, 0
  br i1 %v934, label %block935, label %block936
block935:
  store i64 4, ptr %v69
  br label %block936
block936:
  %v937 = extractelement <16 x i64> %v930, i64 0
  %v938 = getelementptr i8, ptr %v79, i64 %v937
  %v939 = call <16 x i8> @llvm.masked.load.v16i8.p0(ptr %v938, i32 1, <16 x i1> %v931, <16 x i8> zeroinitializer)
  %v940 = zext <16 x i8> %v939 to <16 x i64>
  %v941 = icmp ult <16 x i64> %v845, %v169
  %v942 = xor <16 x i1> %v941, splat (i1 1)
  %v943 = bitcast <16 x i1> %v942 to i16
  %v944 = icmp ne i16 %v943, 0
  br i1 %v944, label %block945, label %block946
block945:
  store i64 5, ptr %v69
  br label %block946
block946:
  %v947 = extractelement <16 x i64> %v845, i64 0
  %v948 = getelementptr float, ptr %v85, i64 %v947
  %v949 = call <16 x float> @llvm.masked.load.v16f32.p0(ptr %v948, i32 4, <16 x i1> %v941, <16 x float> zeroinitializer)
  %v950 = sitofp <16 x i64> %v940 to <16 x float>
  %v951 = freeze <16 x float> %v950
  %v952 = fmul <16 x float> %v951, %v949
  %v953 = icmp ult <16 x i64> %v846, %v167
  %v954 = add <16 x i64> %v856, %v846
  %v955 = and <16 x i1> %v854, %v953
  %v956 = xor <16 x i1> %v955, splat (i1 1)
  %v957 = bitcast <16 x i1> %v956 to i16
  %v958 = icmp ne i16 %v957, 0
  br i1 %v958, label %block959, label %block960
block959:
  store i64 4, ptr %v69
  br label %block960
block960:
  %v961 = extractelement <16 x i64> %v954, i64 0
  %v962 = getelementptr i8, ptr %v79, i64 %v961
  %v963 = call <16 x i8> @llvm.masked.load.v16i8.p0(ptr %v962, i32 1, <16 x i1> %v955, <16 x i8> zeroinitializer)
  %v964 = zext <16 x i8> %v963 to <16 x i64>
  %v965 = icmp ult <16 x i64> %v846, %v169
  %v966 = xor <16 x i1> %v965, splat (i1 1)
  %v967 = bitcast <16 x i1> %v966 to i16
  %v968 = icmp ne i16 %v967, 0
  br i1 %v968, label %block969, label %block970
block969:
  store i64 5, ptr %v69
  br label %block970
block970:
  %v971 = extractelement <16 x i64> %v846, i64 0
  %v972 = getelementptr float, ptr %v85, i64 %v971
  %v973 = call <16 x float> @llvm.masked.load.v16f32.p0(ptr %v972, i32 4, <16 x i1> %v965, <16 x float> zeroinitializer)
  %v974 = sitofp <16 x i64> %v964 to <16 x float>
  %v975 = freeze <16 x float> %v974
  %v976 = fmul <16 x float> %v975, %v973
  %v977 = icmp ult <16 x i64> %v847, %v167
  %v978 = add <16 x i64> %v856, %v847
  %v979 = and <16 x i1> %v854, %v977
  %v980 = xor <16 x i1> %v979, splat (i1 1)
  %v981 = bitcast <16 x i1> %v980 to i16
  %v982 = icmp ne i16 %v981, 0
  br i1 %v982, label %block983, label %block984
block983:
  store i64 4, ptr %v69
  br label %block984
block984:
  %v985 = extractelement <16 x i64> %v978, i64 0
  %v986 = getelementptr i8, ptr %v79, i64 %v985
  %v987 = call <16 x i8> @llvm.masked.load.v16i8.p0(ptr %v986, i32 1, <16 x i1> %v979, <16 x i8> zeroinitializer)
  %v988 = zext <16 x i8> %v987 to <16 x i64>
  %v989 = icmp ult <16 x i64> %v847, %v169
  %v990 = xor <16 x i1> %v989, splat (i1 1)
  %v991 = bitcast <16 x i1> %v990 to i16
  %v992 = icmp ne i16 %v991, 0
  br i1 %v992, label %block993, label %block994
block993:
  store i64 5, ptr %v69
  br label %block994
block994:
  %v995 = extractelement <16 x i64> %v847, i64 0
  %v996 = getelementptr float, ptr %v85, i64 %v995
  %v997 = call <16 x float> @llvm.masked.load.v16f32.p0(ptr %v996, i32 4, <16 x i1> %v989, <16 x float> zeroinitializer)
  %v998 = sitofp <16 x i64> %v988 to <16 x float>
  %v999 = freeze <16 x float> %v998
  %v1000 = fmul <16 x float> %v999, %v997
  %v1001 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v904, <16 x float> %v635, <16 x float> %v880)
  %v1002 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v928, <16 x float> %v645, <16 x float> %v1001)
  %v1003 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v952, <16 x float> %v655, <16 x float> %v1002)
  %v1004 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v976, <16 x float> %v665, <16 x float> %v1003)
  %v1005 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v1000, <16 x float> %v675, <16 x float> %v1004)
  store <16 x float> %v1005, ptr %cell1006
  br label %block853
block853:
  %v1007 = xor <16 x i1> %v850, splat (i1 1)
  %v1008 = extractelement <16 x i1> %v1007, i64 0
  br i1 %v1008, label %block1009, label %block1010
block1009:
  %v1011 = icmp sge <16 x i64> %v842, %v169
  %v1012 = sub <16 x i64> %v842, %v169
  %v1013 = select <16 x i1> %v1011, <16 x i64> %v1012, <16 x i64> %v842
  %v1014 = icmp sge <16 x i64> %v843, %v169
  %v1015 = sub <16 x i64> %v843, %v169
  %v1016 = select <16 x i1> %v1014, <16 x i64> %v1015, <16 x i64> %v843
  %v1017 = icmp sge <16 x i64> %v844, %v169
  %v1018 = sub <16 x i64> %v844, %v169
  %v1019 = select <16 x i1> %v1017, <16 x i64> %v1018, <16 x i64> %v844
  %v1020 = icmp sge <16 x i64> %v845, %v169
  %v1021 = sub <16 x i64> %v845, %v169
  %v1022 = select <16 x i1> %v1020, <16 x i64> %v1021, <16 x i64> %v845
  %v1023 = icmp sge <16 x i64> %v846, %v169
  %v1024 = sub <16 x i64> %v846, %v169
  %v1025 = select <16 x i1> %v1023, <16 x i64> %v1024, <16 x i64> %v846
  %v1026 = icmp sge <16 x i64> %v847, %v169
  %v1027 = sub <16 x i64> %v847, %v169
  %v1028 = select <16 x i1> %v1026, <16 x i64> %v1027, <16 x i64> %v847
  %v1029 = icmp ult <16 x i64> %v304, %v165
  %v1030 = icmp ult <16 x i64> %v1013, %v167
  %v1031 = mul <16 x i64> %v304, %v167
  %v1032 = add <16 x i64> %v1031, %v1013
  %v1033 = and <16 x i1> %v1029, %v1030
  %v1034 = xor <16 x i1> %v1033, splat (i1 1)
  %v1035 = bitcast <16 x i1> %v1034 to i16
  %v1036 = icmp ne i16 %v1035, 0
  br i1 %v1036, label %block1037, label %block1038
block1037:
  store i64 4, ptr %v69
  br label %block1038
block1038:
  %v1039 = getelementptr i8, ptr %v79, <16 x i64> %v1032
  %v1040 = call <16 x i8> @llvm.masked.gather.v16i8.v16p0(<16 x ptr> %v1039, i32 1, <16 x i1> %v1033, <16 x i8> zeroinitializer)
  %v1041 = zext <16 x i8> %v1040 to <16 x i64>
  %v1042 = icmp ult <16 x i64> %v1013, %v169
  %v1043 = xor <16 x i1> %v1042, splat (i1 1)
  %v1044 = bitcast <16 x i1> %v1043 to i16
  %v1045 = icmp ne i16 %v1044, 0
  br i1 %v1045, label %block1046, label %block1047
block1046:
  store i64 5, ptr %v69
  br label %block1047
block1047:
  %v1048 = getelementptr float, ptr %v85, <16 x i64> %v1013
  %v1049 = call <16 x float> @llvm.masked.gather.v16f32.v16p0(<16 x ptr> %v1048, i32 4, <16 x i1> %v1042, <16 x float> zeroinitializer)
  %v1050 = sitofp <16 x i64> %v1041 to <16 x float>
  %v1051 = freeze <16 x float> %v1050
  %v1052 = fmul <16 x float> %v1051, %v1049
  %v1053 = fmul <16 x float> %v1052, %v625
  %v1054 = icmp ult <16 x i64> %v1016, %v167
  %v1055 = add <16 x i64> %v1031, %v1016
  %v1056 = and <16 x i1> %v1029, %v1054
  %v1057 = xor <16 x i1> %v1056, splat (i1 1)
  %v1058 = bitcast <16 x i1> %v1057 to i16
  %v1059 = icmp ne i16 %v1058, 0
  br i1 %v1059, label %block1060, label %block1061
block1060:
  store i64 4, ptr %v69
  br label %block1061
block1061:
  %v1062 = getelementptr i8, ptr %v79, <16 x i64> %v1055
  %v1063 = call <16 x i8> @llvm.masked.gather.v16i8.v16p0(<16 x ptr> %v1062, i32 1, <16 x i1> %v1056, <16 x i8> zeroinitializer)
  %v1064 = zext <16 x i8> %v1063 to <16 x i64>
  %v1065 = icmp ult <16 x i64> %v1016, %v169
  %v1066 = xor <16 x i1> %v1065, splat (i1 1)
  %v1067 = bitcast <16 x i1> %v1066 to i16
  %v1068 = icmp ne i16 %v1067, 0
  br i1 %v1068, label %block1069, label %block1070
block1069:
  store i64 5, ptr %v69
  br label %block1070
block1070:
  %v1071 = getelementptr float, ptr %v85, <16 x i64> %v1016
  %v1072 = call <16 x float> @llvm.masked.gather.v16f32.v16p0(<16 x ptr> %v1071, i32 4, <16 x i1> %v1065, <16 x float> zeroinitializer)
  %v1073 = sitofp <16 x i64> %v1064 to <16 x float>
  %v1074 = freeze <16 x float> %v1073
  %v1075 = fmul <16 x float> %v1074, %v1072
  %v1076 = icmp ult <16 x i64> %v1019, %v167
  %v1077 = add <16 x i64> %v1031, %v1019
  %v1078 = and <16 x i1> %v1029, %v1076
  %v1079 = xor <16 x i1> %v1078, splat (i1 1)
  %v1080 = bitcast <16 x i1> %v1079 to i16
  %v1081 = icmp ne i16 %v1080, 0
  br i1 %v1081, label %block1082, label %block1083
block1082:
  store i64 4, ptr %v69
  br label %block1083
block1083:
  %v1084 = getelementptr i8, ptr %v79, <16 x i64> %v1077
  %v1085 = call <16 x i8> @llvm.masked.gather.v16i8.v16p0(<16 x ptr> %v1084, i32 1, <16 x i1> %v1078, <16 x i8> zeroinitializer)
  %v1086 = zext <16 x i8> %v1085 to <16 x i64>
  %v1087 = icmp ult <16 x i64> %v1019, %v169
  %v1088 = xor <16 x i1> %v1087, splat (i1 1)
  %v1089 = bitcast <16 x i1> %v1088 to i16
  %v1090 = icmp ne i16 %v1089, 0
  br i1 %v1090, label %block1091, label %block1092
block1091:
  store i64 5, ptr %v69
  br label %block1092
block1092:
  %v1093 = getelementptr float, ptr %v85, <16 x i64> %v1019
  %v1094 = call <16 x float> @llvm.masked.gather.v16f32.v16p0(<16 x ptr> %v1093, i32 4, <16 x i1> %v1087, <16 x float> zeroinitializer)
  %v1095 = sitofp <16 x i64> %v1086 to <16 x float>
  %v1096 = freeze <16 x float> %v1095
  %v1097 = fmul <16 x float> %v1096, %v1094
  %v1098 = icmp ult <16 x i64> %v1022, %v167
  %v1099 = add <16 x i64> %v1031, %v1022
  %v1100 = and <16 x i1> %v1029, %v1098
  %v1101 = xor <16 x i1> %v1100, splat (i1 1)
  %v1102 = bitcast <16 x i1> %v1101 to i16
  %v1103 = icmp ne i16 %v1102, 0
  br i1 %v1103, label %block1104, label %block1105
block1104:
  store i64 4, ptr %v69
  br label %block1105
block1105:
  %v1106 = getelementptr i8, ptr %v79, <16 x i64> %v1099
  %v1107 = call <16 x i8> @llvm.masked.gather.v16i8.v16p0(<16 x ptr> %v1106, i32 1, <16 x i1> %v1100, <16 x i8> zeroinitializer)
  %v1108 = zext <16 x i8> %v1107 to <16 x i64>
  %v1109 = icmp ult <16 x i64> %v1022, %v169
  %v1110 = xor <16 x i1> %v1109, splat (i1 1)
  %v1111 = bitcast <16 x i1> %v1110 to i16
  %v1112 = icmp ne i16 %v1111, 0
  br i1 %v1112, label %block1113, label %block1114
block1113:
  store i64 5, ptr %v69
  br label %block1114
block1114:
  %v1115 = getelementptr float, ptr %v85, <16 x i64> %v1022
  %v1116 = call <16 x float> @llvm.masked.gather.v16f32.v16p0(<16 x ptr> %v1115, i32 4, <16 x i1> %v1109, <16 x float> zeroinitializer)
  %v1117 = sitofp <16 x i64> %v1108 to <16 x float>
  %v1118 = freeze <16 x float> %v1117
  %v1119 = fmul <16 x float> %v1118, %v1116
  %v1120 = icmp ult <16 x i64> %v1025, %v167
  %v1121 = add <16 x i64> %v1031, %v1025
  %v1122 = and <16 x i1> %v1029, %v1120
  %v1123 = xor <16 x i1> %v1122, splat (i1 1)
  %v1124 = bitcast <16 x i1> %v1123 to i16
  %v1125 = icmp ne i16 %v1124, 0
  br i1 %v1125, label %block1126, label %block1127
block1126:
  store i64 4, ptr %v69
  br label %block1127
block1127:
  %v1128 = getelementptr i8, ptr %v79, <16 x i64> %v1121
  %v1129 = call <16 x i8> @llvm.masked.gather.v16i8.v16p0(<16 x ptr> %v1128, i32 1, <16 x i1> %v1122, <16 x i8> zeroinitializer)
  %v1130 = zext <16 x i8> %v1129 to <16 x i64>
  %v1131 = icmp ult <16 x i64> %v1025, %v169
  %v1132 = xor <16 x i1> %v1131, splat (i1 1)
  %v1133 = bitcast <16 x i1> %v1132 to i16
  %v1134 = icmp ne i16 %v1133, 0
  br i1 %v1134, label %block1135, label %block1136
block1135:
  store i64 5, ptr %v69
  br label %block1136
block1136:
  %v1137 = getelementptr float, ptr %v85, <16 x i64> %v1025
  %v1138 = call <16 x float> @llvm.masked.gather.v16f32.v16p0(<16 x ptr> %v1137, i32 4, <16 x i1> %v1131, <16 x float> zeroinitializer)
  %v1139 = sitofp <16 x i64> %v1130 to <16 x float>
  %v1140 = freeze <16 x float> %v1139
  %v1141 = fmul <16 x float> %v1140, %v1138
  %v1142 = icmp ult <16 x i64> %v1028, %v167
  %v1143 = add <16 x i64> %v1031, %v1028
  %v1144 = and <16 x i1> %v1029, %v1142
  %v1145 = xor <16 x i1> %v1144, splat (i1 1)
  %v1146 = bitcast <16 x i1> %v1145 to i16
  %v1147 = icmp ne i16 %v1146, 0
  br i1 %v1147, label %block1148, label %block1149
block1148:
  store i64 4, ptr %v69
  br label %block1149
block1149:
  %v1150 = getelementptr i8, ptr %v79, <16 x i64> %v1143
  %v1151 = call <16 x i8> @llvm.masked.gather.v16i8.v16p0(<16 x ptr> %v1150, i32 1, <16 x i1> %v1144, <16 x i8> zeroinitializer)
  %v1152 = zext <16 x i8> %v1151 to <16 x i64>
  %v1153 = icmp ult <16 x i64> %v1028, %v169
  %v1154 = xor <16 x i1> %v1153, splat (i1 1)
  %v1155 = bitcast <16 x i1> %v1154 to i16
  %v1156 = icmp ne i16 %v1155, 0
  br i1 %v1156, label %block1157, label %block1158
block1157:
  store i64 5, ptr %v69
  br label %block1158
block1158:
  %v1159 = getelementptr float, ptr %v85, <16 x i64> %v1028
  %v1160 = call <16 x float> @llvm.masked.gather.v16f32.v16p0(<16 x ptr> %v1159, i32 4, <16 x i1> %v1153, <16 x float> zeroinitializer)
  %v1161 = sitofp <16 x i64> %v1152 to <16 x float>
  %v1162 = freeze <16 x float> %v1161
  %v1163 = fmul <16 x float> %v1162, %v1160
  %v1164 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v1075, <16 x float> %v635, <16 x float> %v1053)
  %v1165 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v1097, <16 x float> %v645, <16 x float> %v1164)
  %v1166 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v1119, <16 x float> %v655, <16 x float> %v1165)
  %v1167 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v1141, <16 x float> %v665, <16 x float> %v1166)
  %v1168 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v1163, <16 x float> %v675, <16 x float> %v1167)
  store <16 x float> %v1168, ptr %cell1006
  br label %block1010
block1010:
  %v1169 = load <16 x float>, ptr %cell1006
  %v1170 = icmp sge <16 x i64> %v830, splat (i64 0)
  %v1171 = add <16 x i64> %v426, %v192
  %v1172 = icmp sge <16 x i64> %v1171, %v423
  %v1173 = select <16 x i1> %v1170, <16 x i1> %v1172, <16 x i1> %v1170
  %v1174 = bitcast <16 x i1> %v1173 to i16
  %v1175 = icmp ne i16 %v1174, 0
  br i1 %v1175, label %block1176, label %block1177
block1176:
  %v1178 = fmul <16 x float> %v710, %v831
  %v1179 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v720, <16 x float> %v832, <16 x float> %v1178)
  %v1180 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v730, <16 x float> %v833, <16 x float> %v1179)
  %v1181 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v740, <16 x float> %v834, <16 x float> %v1180)
  %v1182 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v750, <16 x float> %v835, <16 x float> %v1181)
  %v1183 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v760, <16 x float> %v1169, <16 x float> %v1182)
  %v1184 = mul <16 x i64> %v379, splat (i64 32)
  %v1185 = add <16 x i64> %v1184, %v830
  %v1186 = add <16 x i64> %v426, %v192
  %v1187 = icmp ult <16 x i64> %v304, %v159
  %v1188 = icmp ult <16 x i64> %v1185, %v161
  %v1189 = mul <16 x i64> %v304, %v161
  %v1190 = add <16 x i64> %v1189, %v1185
  %v1191 = icmp ult <16 x i64> %v1186, %v163
  %v1192 = mul <16 x i64> %v1190, %v163
  %v1193 = add <16 x i64> %v1192, %v1186
  %v1194 = and <16 x i1> %v1187, %v1188
  %v1195 = and <16 x i1> %v1194, %v1191
  %v1196 = xor <16 x i1> %v1195, splat (i1 1)
  %v1197 = and <16 x i1> %v1173, %v1196
  %v1198 = bitcast <16 x i1> %v1197 to i16
  %v1199 = icmp ne i16 %v1198, 0
  br i1 %v1199, label %block1200, label %block1201
block1200:
  store i64 6, ptr %v69
  br label %block1201
block1201:
  %v1202 = and <16 x i1> %v1173, %v1195
  %v1203 = bitcast <16 x i1> %v1202 to i16
  %v1204 = icmp ne i16 %v1203, 0
  br i1 %v1204, label %block1205, label %block1206
block1205:
  %v1207 = extractelement <16 x i64> %v1193, i64 0
  %v1208 = getelementptr float, ptr %v71, i64 %v1207
  call void @llvm.masked.store.v16f32.p0(<16 x float> %v1183, ptr %v1208, i32 4, <16 x i1> %v1202)
  br label %block1206
block1206:
  %v1209 = xor <16 x i1> %v1195, splat (i1 1)
  br label %block1177
block1177:
  %v1210 = xor <16 x i1> %v1173, splat (i1 1)
  %v1211 = add <16 x i64> %v836, %v163
  %v1212 = icmp sge <16 x i64> %v1211, %v169
  %v1213 = sub <16 x i64> %v1211, %v169
  %v1214 = select <16 x i1> %v1212, <16 x i64> %v1213, <16 x i64> %v1211
  store <16 x i64> splat (i64 0), ptr %cell817
  store <16 x i64> %v841, ptr %cell818
  store <16 x float> %v832, ptr %cell819
  store <16 x float> %v833, ptr %cell820
  store <16 x float> %v834, ptr %cell821
  store <16 x float> %v835, ptr %cell822
  store <16 x float> %v1169, ptr %cell823
  store <16 x i64> %v1214, ptr %cell824
  br label %block826
block828:
  %v1215 = add i64 %v157, 16
  store i64 %v1215, ptr %cell151
  br label %block152
block154:
  br label %block1216
block1216:
  %v1219 = load i64, ptr %cell151
  %v1220 = icmp slt i64 %v1219, %v139
  br i1 %v1220, label %block1217, label %block1218
block1217:
  %v1221 = load i64, ptr %cell151
  %v1222 = sub i64 %v139, %v1221
  %v1223 = call i64 @llvm.smax.i64(i64 %v1222, i64 0)
  %v1224 = call i64 @llvm.smin.i64(i64 %v1223, i64 16)
  %v1225 = trunc i64 %v1224 to i32
  %v1226 = insertelement <16 x i32> poison, i32 0, i32 0
  %v1227 = shufflevector <16 x i32> %v1226, <16 x i32> poison, <16 x i32> zeroinitializer
  %v1228 = add <16 x i32> %v1227, <i32 0, i32 1, i32 2, i32 3, i32 4, i32 5, i32 6, i32 7, i32 8, i32 9, i32 10, i32 11, i32 12, i32 13, i32 14, i32 15>
  %v1229 = insertelement <16 x i32> poison, i32 %v1225, i32 0
  %v1230 = shufflevector <16 x i32> %v1229, <16 x i32> poison, <16 x i32> zeroinitializer
  %v1231 = icmp slt <16 x i32> %v1228, %v1230
  %v1232 = insertelement <16 x i64> poison, i64 %v73, i32 0
  %v1233 = shufflevector <16 x i64> %v1232, <16 x i64> poison, <16 x i32> zeroinitializer
  %v1234 = insertelement <16 x i64> poison, i64 %v75, i32 0
  %v1235 = shufflevector <16 x i64> %v1234, <16 x i64> poison, <16 x i32> zeroinitializer
  %v1236 = insertelement <16 x i64> poison, i64 %v77, i32 0
  %v1237 = shufflevector <16 x i64> %v1236, <16 x i64> poison, <16 x i32> zeroinitializer
  %v1238 = insertelement <16 x i64> poison, i64 %v81, i32 0
  %v1239 = shufflevector <16 x i64> %v1238, <16 x i64> poison, <16 x i32> zeroinitializer
  %v1240 = insertelement <16 x i64> poison, i64 %v83, i32 0
  %v1241 = shufflevector <16 x i64> %v1240, <16 x i64> poison, <16 x i32> zeroinitializer
  %v1242 = insertelement <16 x i64> poison, i64 %v87, i32 0
  %v1243 = shufflevector <16 x i64> %v1242, <16 x i64> poison, <16 x i32> zeroinitializer
  %v1244 = insertelement <16 x i64> poison, i64 %v91, i32 0
  %v1245 = shufflevector <16 x i64> %v1244, <16 x i64> poison, <16 x i32> zeroinitializer
  %v1246 = insertelement <16 x i64> poison, i64 %v93, i32 0
  %v1247 = shufflevector <16 x i64> %v1246, <16 x i64> poison, <16 x i32> zeroinitializer
  %v1248 = insertelement <16 x i64> poison, i64 %v95, i32 0
  %v1249 = shufflevector <16 x i64> %v1248, <16 x i64> poison, <16 x i32> zeroinitializer
  %v1250 = insertelement <16 x i64> poison, i64 %v99, i32 0
  %v1251 = shufflevector <16 x i64> %v1250, <16 x i64> poison, <16 x i32> zeroinitializer
  %v1252 = insertelement <16 x i64> poison, i64 %v101, i32 0
  %v1253 = shufflevector <16 x i64> %v1252, <16 x i64> poison, <16 x i32> zeroinitializer
  %v1254 = insertelement <16 x i64> poison, i64 %v103, i32 0
  %v1255 = shufflevector <16 x i64> %v1254, <16 x i64> poison, <16 x i32> zeroinitializer
  %v1256 = insertelement <16 x i64> poison, i64 %v105, i32 0
  %v1257 = shufflevector <16 x i64> %v1256, <16 x i64> poison, <16 x i32> zeroinitializer
  %v1258 = add i64 %v129, 0
  %v1259 = sub i64 %v149, %v11
  %v1260 = insertelement <16 x i64> poison, i64 %v1259, i32 0
  %v1261 = shufflevector <16 x i64> %v1260, <16 x i64> poison, <16 x i32> zeroinitializer
  %v1262 = add i64 %v129, 0
  %v1263 = sub i64 %v1221, %v13
  %v1264 = insertelement <16 x i64> poison, i64 %v1263, i32 0
  %v1265 = shufflevector <16 x i64> %v1264, <16 x i64> poison, <16 x i32> zeroinitializer
  %v1266 = add <16 x i64> %v1265, <i64 0, i64 1, i64 2, i64 3, i64 4, i64 5, i64 6, i64 7, i64 8, i64 9, i64 10, i64 11, i64 12, i64 13, i64 14, i64 15>
  %v1267 = add <16 x i64> %v1237, splat (i64 32)
  %v1268 = sub <16 x i64> %v1267, splat (i64 1)
  %v1269 = add <16 x i64> splat (i64 32), splat (i64 1)
  %v1270 = icmp ule <16 x i64> %v1269, splat (i64 1)
  %v1271 = select <16 x i1> %v1270, <16 x i64> splat (i64 1), <16 x i64> splat (i64 32)
  %v1272 = extractelement <16 x i64> %v1268, i64 0
  %v1273 = extractelement <16 x i64> %v1271, i64 0
  %v1274 = sdiv i64 %v1272, %v1273
  %v1275 = insertelement <16 x i64> poison, i64 %v1274, i32 0
  %v1276 = shufflevector <16 x i64> %v1275, <16 x i64> poison, <16 x i32> zeroinitializer
  %v1277 = mul <16 x i64> %v1276, splat (i64 32)
  %v1278 = icmp ne <16 x i64> %v1277, %v1268
  %v1279 = icmp slt <16 x i64> %v1268, splat (i64 0)
  %v1280 = zext <16 x i1> %v1279 to <16 x i64>
  %v1281 = freeze <16 x i64> %v1280
  %v1282 = icmp ne <16 x i64> %v1281, splat (i64 0)
  %v1283 = and <16 x i1> %v1278, %v1282
  %v1284 = zext <16 x i1> %v1283 to <16 x i64>
  %v1285 = freeze <16 x i64> %v1284
  %v1286 = sub <16 x i64> %v1276, %v1285
  %v1287 = add <16 x i64> splat (i64 32), splat (i64 1)
  %v1288 = icmp ule <16 x i64> %v1287, splat (i64 1)
  %v1289 = select <16 x i1> %v1288, <16 x i64> splat (i64 1), <16 x i64> splat (i64 32)
  %v1290 = extractelement <16 x i64> %v1235, i64 0
  %v1291 = extractelement <16 x i64> %v1289, i64 0
  %v1292 = sdiv i64 %v1290, %v1291
  %v1293 = insertelement <16 x i64> poison, i64 %v1292, i32 0
  %v1294 = shufflevector <16 x i64> %v1293, <16 x i64> poison, <16 x i32> zeroinitializer
  %v1295 = mul <16 x i64> %v1294, splat (i64 32)
  %v1296 = icmp ne <16 x i64> %v1295, %v1235
  %v1297 = icmp slt <16 x i64> %v1235, splat (i64 0)
  %v1298 = zext <16 x i1> %v1297 to <16 x i64>
  %v1299 = freeze <16 x i64> %v1298
  %v1300 = icmp ne <16 x i64> %v1299, splat (i64 0)
  %v1301 = and <16 x i1> %v1296, %v1300
  %v1302 = zext <16 x i1> %v1301 to <16 x i64>
  %v1303 = freeze <16 x i64> %v1302
  %v1304 = sub <16 x i64> %v1294, %v1303
  %v1305 = icmp eq <16 x i64> %v1286, splat (i64 0)
  %v1306 = icmp eq <16 x i64> %v1286, splat (i64 -1)
  %v1307 = or <16 x i1> %v1305, %v1306
  %v1308 = mul <16 x i64> %v1261, %v1286
  %v1309 = select <16 x i1> %v1307, <16 x i64> splat (i64 3), <16 x i64> splat (i64 0)
  %v1310 = select <16 x i1> %v1307, <16 x i64> %v1308, <16 x i64> splat (i64 0)
  %v1311 = icmp eq <16 x i64> %v1309, splat (i64 0)
  %v1312 = extractelement <16 x i1> %v1311, i64 0
  br i1 %v1312, label %block1313, label %block1314
block1313:
  %v1315 = add <16 x i64> %v1286, splat (i64 1)
  %v1316 = icmp ule <16 x i64> %v1315, splat (i64 1)
  %v1317 = select <16 x i1> %v1316, <16 x i64> splat (i64 1), <16 x i64> %v1286
  %v1318 = extractelement <16 x i64> %v1261, i64 0
  %v1319 = extractelement <16 x i64> %v1317, i64 0
  %v1320 = sdiv i64 %v1318, %v1319
  %v1321 = insertelement <16 x i64> poison, i64 %v1320, i32 0
  %v1322 = shufflevector <16 x i64> %v1321, <16 x i64> poison, <16 x i32> zeroinitializer
  %v1323 = mul <16 x i64> %v1322, %v1286
  %v1324 = icmp ne <16 x i64> %v1323, %v1261
  %v1325 = icmp slt <16 x i64> %v1261, splat (i64 0)
  %v1326 = icmp slt <16 x i64> %v1286, splat (i64 0)
  %v1327 = zext <16 x i1> %v1325 to <16 x i64>
  %v1328 = freeze <16 x i64> %v1327
  %v1329 = zext <16 x i1> %v1326 to <16 x i64>
  %v1330 = freeze <16 x i64> %v1329
  %v1331 = icmp ne <16 x i64> %v1328, %v1330
  %v1332 = and <16 x i1> %v1324, %v1331
  %v1333 = zext <16 x i1> %v1332 to <16 x i64>
  %v1334 = freeze <16 x i64> %v1333
  %v1335 = sub <16 x i64> %v1322, %v1334
  store <16 x i64> %v1335, ptr %cell1336
  br label %block1314
block1314:
  %v1337 = xor <16 x i1> %v1311, splat (i1 1)
  %v1338 = extractelement <16 x i1> %v1337, i64 0
  br i1 %v1338, label %block1339, label %block1340
block1339:
  store <16 x i64> %v1310, ptr %cell1336
  br label %block1340
block1340:
  %v1341 = load <16 x i64>, ptr %cell1336
  %v1342 = icmp eq <16 x i64> %v1304, splat (i64 0)
  %v1343 = icmp eq <16 x i64> %v1304, splat (i64 -1)
  %v1344 = or <16 x i1> %v1342, %v1343
  %v1345 = mul <16 x i64> %v1341, %v1304
  %v1346 = select <16 x i1> %v1344, <16 x i64> splat (i64 3), <16 x i64> splat (i64 0)
  %v1347 = select <16 x i1> %v1344, <16 x i64> %v1345, <16 x i64> splat (i64 0)
  %v1348 = icmp eq <16 x i64> %v1346, splat (i64 0)
  %v1349 = extractelement <16 x i1> %v1348, i64 0
  br i1 %v1349, label %block1350, label %block1351
block1350:
  %v1352 = add <16 x i64> %v1304, splat (i64 1)
  %v1353 = icmp ule <16 x i64> %v1352, splat (i64 1)
  %v1354 = select <16 x i1> %v1353, <16 x i64> splat (i64 1), <16 x i64> %v1304
  %v1355 = extractelement <16 x i64> %v1341, i64 0
  %v1356 = extractelement <16 x i64> %v1354, i64 0
  %v1357 = sdiv i64 %v1355, %v1356
  %v1358 = insertelement <16 x i64> poison, i64 %v1357, i32 0
  %v1359 = shufflevector <16 x i64> %v1358, <16 x i64> poison, <16 x i32> zeroinitializer
  %v1360 = mul <16 x i64> %v1359, %v1304
  %v1361 = icmp ne <16 x i64> %v1360, %v1341
  %v1362 = icmp slt <16 x i64> %v1341, splat (i64 0)
  %v1363 = icmp slt <16 x i64> %v1304, splat (i64 0)
  %v1364 = zext <16 x i1> %v1362 to <16 x i64>
  %v1365 = freeze <16 x i64> %v1364
  %v1366 = zext <16 x i1> %v1363 to <16 x i64>
  %v1367 = freeze <16 x i64> %v1366
  %v1368 = icmp ne <16 x i64> %v1365, %v1367
  %v1369 = and <16 x i1> %v1361, %v1368
  %v1370 = zext <16 x i1> %v1369 to <16 x i64>
  %v1371 = freeze <16 x i64> %v1370
  %v1372 = sub <16 x i64> %v1359, %v1371
  store <16 x i64> %v1372, ptr %cell1373
  br label %block1351
block1351:
  %v1374 = xor <16 x i1> %v1348, splat (i1 1)
  %v1375 = extractelement <16 x i1> %v1374, i64 0
  br i1 %v1375, label %block1376, label %block1377
block1376:
  store <16 x i64> %v1347, ptr %cell1373
  br label %block1377
block1377:
  %v1378 = load <16 x i64>, ptr %cell1373
  %v1379 = mul <16 x i64> %v1261, %v1286
  %v1380 = select <16 x i1> %v1307, <16 x i64> %v1379, <16 x i64> splat (i64 0)
  %v1381 = extractelement <16 x i1> %v1311, i64 0
  br i1 %v1381, label %block1382, label %block1383
block1382:
  %v1384 = add <16 x i64> %v1286, splat (i64 1)
  %v1385 = icmp ule <16 x i64> %v1384, splat (i64 1)
  %v1386 = select <16 x i1> %v1385, <16 x i64> splat (i64 1), <16 x i64> %v1286
  %v1387 = extractelement <16 x i64> %v1261, i64 0
  %v1388 = extractelement <16 x i64> %v1386, i64 0
  %v1389 = sdiv i64 %v1387, %v1388
  %v1390 = insertelement <16 x i64> poison, i64 %v1389, i32 0
  %v1391 = shufflevector <16 x i64> %v1390, <16 x i64> poison, <16 x i32> zeroinitializer
  %v1392 = mul <16 x i64> %v1391, %v1286
  %v1393 = icmp ne <16 x i64> %v1392, %v1261
  %v1394 = icmp slt <16 x i64> %v1261, splat (i64 0)
  %v1395 = icmp slt <16 x i64> %v1286, splat (i64 0)
  %v1396 = zext <16 x i1> %v1394 to <16 x i64>
  %v1397 = freeze <16 x i64> %v1396
  %v1398 = zext <16 x i1> %v1395 to <16 x i64>
  %v1399 = freeze <16 x i64> %v1398
  %v1400 = icmp ne <16 x i64> %v1397, %v1399
  %v1401 = and <16 x i1> %v1393, %v1400
  %v1402 = zext <16 x i1> %v1401 to <16 x i64>
  %v1403 = freeze <16 x i64> %v1402
  %v1404 = sub <16 x i64> %v1391, %v1403
  store <16 x i64> %v1404, ptr %cell1405
  br label %block1383
block1383:
  %v1406 = xor <16 x i1> %v1311, splat (i1 1)
  %v1407 = extractelement <16 x i1> %v1406, i64 0
  br i1 %v1407, label %block1408, label %block1409
block1408:
  store <16 x i64> %v1380, ptr %cell1405
  br label %block1409
block1409:
  %v1410 = load <16 x i64>, ptr %cell1405
  %v1411 = extractelement <16 x i1> %v1342, i64 0
  br i1 %v1411, label %block1412, label %block1413
block1412:
  store <16 x i64> splat (i64 0), ptr %cell1414
  br label %block1413
block1413:
  %v1415 = xor <16 x i1> %v1342, splat (i1 1)
  %v1416 = extractelement <16 x i1> %v1415, i64 0
  br i1 %v1416, label %block1417, label %block1418
block1417:
  %v1419 = mul <16 x i64> %v1410, %v1304
  %v1420 = select <16 x i1> %v1344, <16 x i64> %v1419, <16 x i64> splat (i64 0)
  %v1421 = extractelement <16 x i1> %v1348, i64 0
  br i1 %v1421, label %block1422, label %block1423
block1422:
  %v1424 = add <16 x i64> %v1304, splat (i64 1)
  %v1425 = icmp ule <16 x i64> %v1424, splat (i64 1)
  %v1426 = select <16 x i1> %v1425, <16 x i64> splat (i64 1), <16 x i64> %v1304
  %v1427 = extractelement <16 x i64> %v1410, i64 0
  %v1428 = extractelement <16 x i64> %v1426, i64 0
  %v1429 = sdiv i64 %v1427, %v1428
  %v1430 = insertelement <16 x i64> poison, i64 %v1429, i32 0
  %v1431 = shufflevector <16 x i64> %v1430, <16 x i64> poison, <16 x i32> zeroinitializer
  %v1432 = mul <16 x i64> %v1431, %v1304
  %v1433 = icmp ne <16 x i64> %v1432, %v1410
  %v1434 = icmp slt <16 x i64> %v1410, splat (i64 0)
  %v1435 = icmp slt <16 x i64> %v1304, splat (i64 0)
  %v1436 = zext <16 x i1> %v1434 to <16 x i64>
  %v1437 = freeze <16 x i64> %v1436
  %v1438 = zext <16 x i1> %v1435 to <16 x i64>
  %v1439 = freeze <16 x i64> %v1438
  %v1440 = icmp ne <16 x i64> %v1437, %v1439
  %v1441 = and <16 x i1> %v1433, %v1440
  %v1442 = zext <16 x i1> %v1441 to <16 x i64>
  %v1443 = freeze <16 x i64> %v1442
  %v1444 = sub <16 x i64> %v1431, %v1443
  store <16 x i64> %v1444, ptr %cell1445
  br label %block1423
block1423:
  %v1446 = xor <16 x i1> %v1348, splat (i1 1)
  %v1447 = extractelement <16 x i1> %v1446, i64 0
  br i1 %v1447, label %block1448, label %block1449
block1448:
  store <16 x i64> %v1420, ptr %cell1445
  br label %block1449
block1449:
  %v1450 = load <16 x i64>, ptr %cell1445
  %v1451 = mul <16 x i64> %v1450, %v1304
  %v1452 = sub <16 x i64> %v1410, %v1451
  store <16 x i64> %v1452, ptr %cell1414
  br label %block1418
block1418:
  %v1453 = load <16 x i64>, ptr %cell1414
  %v1454 = extractelement <16 x i1> %v1305, i64 0
  br i1 %v1454, label %block1455, label %block1456
block1455:
  store <16 x i64> splat (i64 0), ptr %cell1457
  br label %block1456
block1456:
  %v1458 = xor <16 x i1> %v1305, splat (i1 1)
  %v1459 = extractelement <16 x i1> %v1458, i64 0
  br i1 %v1459, label %block1460, label %block1461
block1460:
  %v1462 = mul <16 x i64> %v1261, %v1286
  %v1463 = select <16 x i1> %v1307, <16 x i64> %v1462, <16 x i64> splat (i64 0)
  %v1464 = extractelement <16 x i1> %v1311, i64 0
  br i1 %v1464, label %block1465, label %block1466
block1465:
  %v1467 = add <16 x i64> %v1286, splat (i64 1)
  %v1468 = icmp ule <16 x i64> %v1467, splat (i64 1)
  %v1469 = select <16 x i1> %v1468, <16 x i64> splat (i64 1), <16 x i64> %v1286
  %v1470 = extractelement <16 x i64> %v1261, i64 0
  %v1471 = extractelement <16 x i64> %v1469, i64 0
  %v1472 = sdiv i64 %v1470, %v1471
  %v1473 = insertelement <16 x i64> poison, i64 %v1472, i32 0
  %v1474 = shufflevector <16 x i64> %v1473, <16 x i64> poison, <16 x i32> zeroinitializer
  %v1475 = mul <16 x i64> %v1474, %v1286
  %v1476 = icmp ne <16 x i64> %v1475, %v1261
  %v1477 = icmp slt <16 x i64> %v1261, splat (i64 0)
  %v1478 = icmp slt <16 x i64> %v1286, splat (i64 0)
  %v1479 = zext <16 x i1> %v1477 to <16 x i64>
  %v1480 = freeze <16 x i64> %v1479
  %v1481 = zext <16 x i1> %v1478 to <16 x i64>
  %v1482 = freeze <16 x i64> %v1481
  %v1483 = icmp ne <16 x i64> %v1480, %v1482
  %v1484 = and <16 x i1> %v1476, %v1483
  %v1485 = zext <16 x i1> %v1484 to <16 x i64>
  %v1486 = freeze <16 x i64> %v1485
  %v1487 = sub <16 x i64> %v1474, %v1486
  store <16 x i64> %v1487, ptr %cell1488
  br label %block1466
block1466:
  %v1489 = xor <16 x i1> %v1311, splat (i1 1)
  %v1490 = extractelement <16 x i1> %v1489, i64 0
  br i1 %v1490, label %block1491, label %block1492
block1491:
  store <16 x i64> %v1463, ptr %cell1488
  br label %block1492
block1492:
  %v1493 = load <16 x i64>, ptr %cell1488
  %v1494 = mul <16 x i64> %v1493, %v1286
  %v1495 = sub <16 x i64> %v1261, %v1494
  store <16 x i64> %v1495, ptr %cell1457
  br label %block1461
block1461:
  %v1496 = load <16 x i64>, ptr %cell1457
  %v1497 = mul <16 x i64> %v1496, splat (i64 32)
  %v1498 = sub <16 x i64> %v1237, splat (i64 32)
  %v1499 = icmp slt <16 x i64> %v1498, %v1497
  %v1500 = select <16 x i1> %v1499, <16 x i64> %v1498, <16 x i64> %v1497
  %v1501 = add <16 x i64> %v1255, %v1453
  %v1502 = mul <16 x i64> %v1501, splat (i64 32)
  %v1503 = sitofp <16 x i64> %v1500 to <16 x float>
  %v1504 = freeze <16 x float> %v1503
  %v1505 = fadd <16 x float> %v1504, splat (float 0x402F000000000000)
  %v1506 = sitofp <16 x i64> %v1237 to <16 x float>
  %v1507 = freeze <16 x float> %v1506
  %v1508 = fdiv <16 x float> %v1505, %v1507
  %v1509 = fsub <16 x float> %v1508, splat (float 0x3FE0000000000000)
  %v1510 = sitofp <16 x i64> %v1502 to <16 x float>
  %v1511 = freeze <16 x float> %v1510
  %v1512 = fadd <16 x float> %v1511, splat (float 0x402F000000000000)
  %v1513 = sitofp <16 x i64> %v1257 to <16 x float>
  %v1514 = freeze <16 x float> %v1513
  %v1515 = fdiv <16 x float> %v1512, %v1514
  %v1516 = fsub <16 x float> %v1515, splat (float 0x3FE0000000000000)
  %v1517 = fmul <16 x float> %v1509, %v1509
  %v1518 = fmul <16 x float> %v1516, %v1516
  %v1519 = fmul <16 x float> %v1509, %v1516
  %v1520 = icmp ult <16 x i64> %v1378, %v1245
  %v1521 = mul <16 x i64> %v1378, %v1247
  %v1522 = mul <16 x i64> %v1521, %v1249
  %v1523 = xor <16 x i1> %v1520, splat (i1 1)
  %v1524 = extractelement <16 x i1> %v1523, i64 0
  br i1 %v1524, label %block1525, label %block1526
block1525:
  store i64 1, ptr %v69
  br label %block1526
block1526:
  store <16 x float> zeroinitializer, ptr %cell1527
  %v1528 = extractelement <16 x i1> %v1520, i64 0
  br i1 %v1528, label %block1529, label %block1530
block1529:
  %v1531 = extractelement <16 x i64> %v1522, i64 0
  %v1532 = getelementptr float, ptr %v89, i64 %v1531
  %v1533 = load <1 x float>, ptr %v1532, align 4
  %v1534 = shufflevector <1 x float> %v1533, <1 x float> %v1533, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v1534, ptr %cell1527
  br label %block1530
block1530:
  %v1535 = load <16 x float>, ptr %cell1527
  %v1536 = add <16 x i64> %v1522, splat (i64 1)
  store <16 x float> zeroinitializer, ptr %cell1537
  %v1538 = extractelement <16 x i1> %v1520, i64 0
  br i1 %v1538, label %block1539, label %block1540
block1539:
  %v1541 = extractelement <16 x i64> %v1536, i64 0
  %v1542 = getelementptr float, ptr %v89, i64 %v1541
  %v1543 = load <1 x float>, ptr %v1542, align 4
  %v1544 = shufflevector <1 x float> %v1543, <1 x float> %v1543, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v1544, ptr %cell1537
  br label %block1540
block1540:
  %v1545 = load <16 x float>, ptr %cell1537
  %v1546 = add <16 x i64> %v1522, splat (i64 2)
  store <16 x float> zeroinitializer, ptr %cell1547
  %v1548 = extractelement <16 x i1> %v1520, i64 0
  br i1 %v1548, label %block1549, label %block1550
block1549:
  %v1551 = extractelement <16 x i64> %v1546, i64 0
  %v1552 = getelementptr float, ptr %v89, i64 %v1551
  %v1553 = load <1 x float>, ptr %v1552, align 4
  %v1554 = shufflevector <1 x float> %v1553, <1 x float> %v1553, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v1554, ptr %cell1547
  br label %block1550
block1550:
  %v1555 = load <16 x float>, ptr %cell1547
  %v1556 = add <16 x i64> %v1522, splat (i64 3)
  store <16 x float> zeroinitializer, ptr %cell1557
  %v1558 = extractelement <16 x i1> %v1520, i64 0
  br i1 %v1558, label %block1559, label %block1560
block1559:
  %v1561 = extractelement <16 x i64> %v1556, i64 0
  %v1562 = getelementptr float, ptr %v89, i64 %v1561
  %v1563 = load <1 x float>, ptr %v1562, align 4
  %v1564 = shufflevector <1 x float> %v1563, <1 x float> %v1563, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v1564, ptr %cell1557
  br label %block1560
block1560:
  %v1565 = load <16 x float>, ptr %cell1557
  %v1566 = add <16 x i64> %v1522, splat (i64 4)
  store <16 x float> zeroinitializer, ptr %cell1567
  %v1568 = extractelement <16 x i1> %v1520, i64 0
  br i1 %v1568, label %block1569, label %block1570
block1569:
  %v1571 = extractelement <16 x i64> %v1566, i64 0
  %v1572 = getelementptr float, ptr %v89, i64 %v1571
  %v1573 = load <1 x float>, ptr %v1572, align 4
  %v1574 = shufflevector <1 x float> %v1573, <1 x float> %v1573, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v1574, ptr %cell1567
  br label %block1570
block1570:
  %v1575 = load <16 x float>, ptr %cell1567
  %v1576 = add <16 x i64> %v1522, splat (i64 5)
  store <16 x float> zeroinitializer, ptr %cell1577
  %v1578 = extractelement <16 x i1> %v1520, i64 0
  br i1 %v1578, label %block1579, label %block1580
block1579:
  %v1581 = extractelement <16 x i64> %v1576, i64 0
  %v1582 = getelementptr float, ptr %v89, i64 %v1581
  %v1583 = load <1 x float>, ptr %v1582, align 4
  %v1584 = shufflevector <1 x float> %v1583, <1 x float> %v1583, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v1584, ptr %cell1577
  br label %block1580
block1580:
  %v1585 = load <16 x float>, ptr %cell1577
  %v1586 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v1545, <16 x float> %v1509, <16 x float> %v1535)
  %v1587 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v1555, <16 x float> %v1517, <16 x float> %v1586)
  %v1588 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v1565, <16 x float> %v1516, <16 x float> %v1587)
  %v1589 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v1575, <16 x float> %v1518, <16 x float> %v1588)
  %v1590 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v1585, <16 x float> %v1519, <16 x float> %v1589)
  %v1591 = fmul <16 x float> splat (float 0xC060000000000000), %v1590
  %v1592 = call <16 x float> @llvm.rint.v16f32(<16 x float> %v1591)
  %v1593 = fptosi <16 x float> %v1592 to <16 x i64>
  %v1594 = freeze <16 x i64> %v1593
  %v1595 = add <16 x i64> %v1521, splat (i64 1)
  %v1596 = mul <16 x i64> %v1595, %v1249
  store <16 x float> zeroinitializer, ptr %cell1597
  %v1598 = extractelement <16 x i1> %v1520, i64 0
  br i1 %v1598, label %block1599, label %block1600
block1599:
  %v1601 = extractelement <16 x i64> %v1596, i64 0
  %v1602 = getelementptr float, ptr %v89, i64 %v1601
  %v1603 = load <1 x float>, ptr %v1602, align 4
  %v1604 = shufflevector <1 x float> %v1603, <1 x float> %v1603, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v1604, ptr %cell1597
  br label %block1600
block1600:
  %v1605 = load <16 x float>, ptr %cell1597
  %v1606 = add <16 x i64> %v1596, splat (i64 1)
  store <16 x float> zeroinitializer, ptr %cell1607
  %v1608 = extractelement <16 x i1> %v1520, i64 0
  br i1 %v1608, label %block1609, label %block1610
block1609:
  %v1611 = extractelement <16 x i64> %v1606, i64 0
  %v1612 = getelementptr float, ptr %v89, i64 %v1611
  %v1613 = load <1 x float>, ptr %v1612, align 4
  %v1614 = shufflevector <1 x float> %v1613, <1 x float> %v1613, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v1614, ptr %cell1607
  br label %block1610
block1610:
  %v1615 = load <16 x float>, ptr %cell1607
  %v1616 = add <16 x i64> %v1596, splat (i64 2)
  store <16 x float> zeroinitializer, ptr %cell1617
  %v1618 = extractelement <16 x i1> %v1520, i64 0
  br i1 %v1618, label %block1619, label %block1620
block1619:
  %v1621 = extractelement <16 x i64> %v1616, i64 0
  %v1622 = getelementptr float, ptr %v89, i64 %v1621
  %v1623 = load <1 x float>, ptr %v1622, align 4
  %v1624 = shufflevector <1 x float> %v1623, <1 x float> %v1623, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v1624, ptr %cell1617
  br label %block1620
block1620:
  %v1625 = load <16 x float>, ptr %cell1617
  %v1626 = add <16 x i64> %v1596, splat (i64 3)
  store <16 x float> zeroinitializer, ptr %cell1627
  %v1628 = extractelement <16 x i1> %v1520, i64 0
  br i1 %v1628, label %block1629, label %block1630
block1629:
  %v1631 = extractelement <16 x i64> %v1626, i64 0
  %v1632 = getelementptr float, ptr %v89, i64 %v1631
  %v1633 = load <1 x float>, ptr %v1632, align 4
  %v1634 = shufflevector <1 x float> %v1633, <1 x float> %v1633, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v1634, ptr %cell1627
  br label %block1630
block1630:
  %v1635 = load <16 x float>, ptr %cell1627
  %v1636 = add <16 x i64> %v1596, splat (i64 4)
  store <16 x float> zeroinitializer, ptr %cell1637
  %v1638 = extractelement <16 x i1> %v1520, i64 0
  br i1 %v1638, label %block1639, label %block1640
block1639:
  %v1641 = extractelement <16 x i64> %v1636, i64 0
  %v1642 = getelementptr float, ptr %v89, i64 %v1641
  %v1643 = load <1 x float>, ptr %v1642, align 4
  %v1644 = shufflevector <1 x float> %v1643, <1 x float> %v1643, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v1644, ptr %cell1637
  br label %block1640
block1640:
  %v1645 = load <16 x float>, ptr %cell1637
  %v1646 = add <16 x i64> %v1596, splat (i64 5)
  store <16 x float> zeroinitializer, ptr %cell1647
  %v1648 = extractelement <16 x i1> %v1520, i64 0
  br i1 %v1648, label %block1649, label %block1650
block1649:
  %v1651 = extractelement <16 x i64> %v1646, i64 0
  %v1652 = getelementptr float, ptr %v89, i64 %v1651
  %v1653 = load <1 x float>, ptr %v1652, align 4
  %v1654 = shufflevector <1 x float> %v1653, <1 x float> %v1653, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v1654, ptr %cell1647
  br label %block1650
block1650:
  %v1655 = load <16 x float>, ptr %cell1647
  %v1656 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v1615, <16 x float> %v1509, <16 x float> %v1605)
  %v1657 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v1625, <16 x float> %v1517, <16 x float> %v1656)
  %v1658 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v1635, <16 x float> %v1516, <16 x float> %v1657)
  %v1659 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v1645, <16 x float> %v1518, <16 x float> %v1658)
  %v1660 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v1655, <16 x float> %v1519, <16 x float> %v1659)
  %v1661 = fmul <16 x float> splat (float 0xC060000000000000), %v1660
  %v1662 = call <16 x float> @llvm.rint.v16f32(<16 x float> %v1661)
  %v1663 = fptosi <16 x float> %v1662 to <16 x i64>
  %v1664 = freeze <16 x i64> %v1663
  %v1665 = add <16 x i64> splat (i64 128), splat (i64 1)
  %v1666 = icmp ule <16 x i64> %v1665, splat (i64 1)
  %v1667 = select <16 x i1> %v1666, <16 x i64> splat (i64 1), <16 x i64> splat (i64 128)
  %v1668 = extractelement <16 x i64> %v1594, i64 0
  %v1669 = extractelement <16 x i64> %v1667, i64 0
  %v1670 = sdiv i64 %v1668, %v1669
  %v1671 = insertelement <16 x i64> poison, i64 %v1670, i32 0
  %v1672 = shufflevector <16 x i64> %v1671, <16 x i64> poison, <16 x i32> zeroinitializer
  %v1673 = mul <16 x i64> %v1672, splat (i64 128)
  %v1674 = icmp ne <16 x i64> %v1673, %v1594
  %v1675 = icmp slt <16 x i64> %v1594, splat (i64 0)
  %v1676 = zext <16 x i1> %v1675 to <16 x i64>
  %v1677 = freeze <16 x i64> %v1676
  %v1678 = icmp ne <16 x i64> %v1677, splat (i64 0)
  %v1679 = and <16 x i1> %v1674, %v1678
  %v1680 = zext <16 x i1> %v1679 to <16 x i64>
  %v1681 = freeze <16 x i64> %v1680
  %v1682 = sub <16 x i64> %v1672, %v1681
  %v1683 = mul <16 x i64> %v1682, splat (i64 128)
  %v1684 = sub <16 x i64> %v1594, %v1683
  %v1685 = icmp ult <16 x i64> %v1684, %v1251
  %v1686 = mul <16 x i64> %v1684, %v1253
  %v1687 = xor <16 x i1> %v1685, splat (i1 1)
  %v1688 = extractelement <16 x i1> %v1687, i64 0
  br i1 %v1688, label %block1689, label %block1690
block1689:
  store i64 2, ptr %v69
  br label %block1690
block1690:
  store <16 x float> zeroinitializer, ptr %cell1691
  %v1692 = extractelement <16 x i1> %v1685, i64 0
  br i1 %v1692, label %block1693, label %block1694
block1693:
  %v1695 = extractelement <16 x i64> %v1686, i64 0
  %v1696 = getelementptr float, ptr %v97, i64 %v1695
  %v1697 = load <1 x float>, ptr %v1696, align 4
  %v1698 = shufflevector <1 x float> %v1697, <1 x float> %v1697, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v1698, ptr %cell1691
  br label %block1694
block1694:
  %v1699 = load <16 x float>, ptr %cell1691
  %v1700 = add <16 x i64> %v1686, splat (i64 1)
  store <16 x float> zeroinitializer, ptr %cell1701
  %v1702 = extractelement <16 x i1> %v1685, i64 0
  br i1 %v1702, label %block1703, label %block1704
block1703:
  %v1705 = extractelement <16 x i64> %v1700, i64 0
  %v1706 = getelementptr float, ptr %v97, i64 %v1705
  %v1707 = load <1 x float>, ptr %v1706, align 4
  %v1708 = shufflevector <1 x float> %v1707, <1 x float> %v1707, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v1708, ptr %cell1701
  br label %block1704
block1704:
  %v1709 = load <16 x float>, ptr %cell1701
  %v1710 = add <16 x i64> %v1686, splat (i64 2)
  store <16 x float> zeroinitializer, ptr %cell1711
  %v1712 = extractelement <16 x i1> %v1685, i64 0
  br i1 %v1712, label %block1713, label %block1714
block1713:
  %v1715 = extractelement <16 x i64> %v1710, i64 0
  %v1716 = getelementptr float, ptr %v97, i64 %v1715
  %v1717 = load <1 x float>, ptr %v1716, align 4
  %v1718 = shufflevector <1 x float> %v1717, <1 x float> %v1717, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v1718, ptr %cell1711
  br label %block1714
block1714:
  %v1719 = load <16 x float>, ptr %cell1711
  %v1720 = add <16 x i64> %v1686, splat (i64 3)
  store <16 x float> zeroinitializer, ptr %cell1721
  %v1722 = extractelement <16 x i1> %v1685, i64 0
  br i1 %v1722, label %block1723, label %block1724
block1723:
  %v1725 = extractelement <16 x i64> %v1720, i64 0
  %v1726 = getelementptr float, ptr %v97, i64 %v1725
  %v1727 = load <1 x float>, ptr %v1726, align 4
  %v1728 = shufflevector <1 x float> %v1727, <1 x float> %v1727, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v1728, ptr %cell1721
  br label %block1724
block1724:
  %v1729 = load <16 x float>, ptr %cell1721
  %v1730 = add <16 x i64> %v1686, splat (i64 4)
  store <16 x float> zeroinitializer, ptr %cell1731
  %v1732 = extractelement <16 x i1> %v1685, i64 0
  br i1 %v1732, label %block1733, label %block1734
block1733:
  %v1735 = extractelement <16 x i64> %v1730, i64 0
  %v1736 = getelementptr float, ptr %v97, i64 %v1735
  %v1737 = load <1 x float>, ptr %v1736, align 4
  %v1738 = shufflevector <1 x float> %v1737, <1 x float> %v1737, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v1738, ptr %cell1731
  br label %block1734
block1734:
  %v1739 = load <16 x float>, ptr %cell1731
  %v1740 = add <16 x i64> %v1686, splat (i64 5)
  store <16 x float> zeroinitializer, ptr %cell1741
  %v1742 = extractelement <16 x i1> %v1685, i64 0
  br i1 %v1742, label %block1743, label %block1744
block1743:
  %v1745 = extractelement <16 x i64> %v1740, i64 0
  %v1746 = getelementptr float, ptr %v97, i64 %v1745
  %v1747 = load <1 x float>, ptr %v1746, align 4
  %v1748 = shufflevector <1 x float> %v1747, <1 x float> %v1747, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v1748, ptr %cell1741
  br label %block1744
block1744:
  %v1749 = load <16 x float>, ptr %cell1741
  %v1750 = add <16 x i64> splat (i64 128), splat (i64 1)
  %v1751 = icmp ule <16 x i64> %v1750, splat (i64 1)
  %v1752 = select <16 x i1> %v1751, <16 x i64> splat (i64 1), <16 x i64> splat (i64 128)
  %v1753 = extractelement <16 x i64> %v1664, i64 0
  %v1754 = extractelement <16 x i64> %v1752, i64 0
  %v1755 = sdiv i64 %v1753, %v1754
  %v1756 = insertelement <16 x i64> poison, i64 %v1755, i32 0
  %v1757 = shufflevector <16 x i64> %v1756, <16 x i64> poison, <16 x i32> zeroinitializer
  %v1758 = mul <16 x i64> %v1757, splat (i64 128)
  %v1759 = icmp ne <16 x i64> %v1758, %v1664
  %v1760 = icmp slt <16 x i64> %v1664, splat (i64 0)
  %v1761 = zext <16 x i1> %v1760 to <16 x i64>
  %v1762 = freeze <16 x i64> %v1761
  %v1763 = icmp ne <16 x i64> %v1762, splat (i64 0)
  %v1764 = and <16 x i1> %v1759, %v1763
  %v1765 = zext <16 x i1> %v1764 to <16 x i64>
  %v1766 = freeze <16 x i64> %v1765
  %v1767 = sub <16 x i64> %v1757, %v1766
  %v1768 = mul <16 x i64> %v1767, splat (i64 128)
  %v1769 = sub <16 x i64> %v1664, %v1768
  %v1770 = icmp ult <16 x i64> %v1769, %v1251
  %v1771 = mul <16 x i64> %v1769, %v1253
  %v1772 = xor <16 x i1> %v1770, splat (i1 1)
  %v1773 = extractelement <16 x i1> %v1772, i64 0
  br i1 %v1773, label %block1774, label %block1775
block1774:
  store i64 3, ptr %v69
  br label %block1775
block1775:
  store <16 x float> zeroinitializer, ptr %cell1776
  %v1777 = extractelement <16 x i1> %v1770, i64 0
  br i1 %v1777, label %block1778, label %block1779
block1778:
  %v1780 = extractelement <16 x i64> %v1771, i64 0
  %v1781 = getelementptr float, ptr %v97, i64 %v1780
  %v1782 = load <1 x float>, ptr %v1781, align 4
  %v1783 = shufflevector <1 x float> %v1782, <1 x float> %v1782, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v1783, ptr %cell1776
  br label %block1779
block1779:
  %v1784 = load <16 x float>, ptr %cell1776
  %v1785 = add <16 x i64> %v1771, splat (i64 1)
  store <16 x float> zeroinitializer, ptr %cell1786
  %v1787 = extractelement <16 x i1> %v1770, i64 0
  br i1 %v1787, label %block1788, label %block1789
block1788:
  %v1790 = extractelement <16 x i64> %v1785, i64 0
  %v1791 = getelementptr float, ptr %v97, i64 %v1790
  %v1792 = load <1 x float>, ptr %v1791, align 4
  %v1793 = shufflevector <1 x float> %v1792, <1 x float> %v1792, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v1793, ptr %cell1786
  br label %block1789
block1789:
  %v1794 = load <16 x float>, ptr %cell1786
  %v1795 = add <16 x i64> %v1771, splat (i64 2)
  store <16 x float> zeroinitializer, ptr %cell1796
  %v1797 = extractelement <16 x i1> %v1770, i64 0
  br i1 %v1797, label %block1798, label %block1799
block1798:
  %v1800 = extractelement <16 x i64> %v1795, i64 0
  %v1801 = getelementptr float, ptr %v97, i64 %v1800
  %v1802 = load <1 x float>, ptr %v1801, align 4
  %v1803 = shufflevector <1 x float> %v1802, <1 x float> %v1802, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v1803, ptr %cell1796
  br label %block1799
block1799:
  %v1804 = load <16 x float>, ptr %cell1796
  %v1805 = add <16 x i64> %v1771, splat (i64 3)
  store <16 x float> zeroinitializer, ptr %cell1806
  %v1807 = extractelement <16 x i1> %v1770, i64 0
  br i1 %v1807, label %block1808, label %block1809
block1808:
  %v1810 = extractelement <16 x i64> %v1805, i64 0
  %v1811 = getelementptr float, ptr %v97, i64 %v1810
  %v1812 = load <1 x float>, ptr %v1811, align 4
  %v1813 = shufflevector <1 x float> %v1812, <1 x float> %v1812, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v1813, ptr %cell1806
  br label %block1809
block1809:
  %v1814 = load <16 x float>, ptr %cell1806
  %v1815 = add <16 x i64> %v1771, splat (i64 4)
  store <16 x float> zeroinitializer, ptr %cell1816
  %v1817 = extractelement <16 x i1> %v1770, i64 0
  br i1 %v1817, label %block1818, label %block1819
block1818:
  %v1820 = extractelement <16 x i64> %v1815, i64 0
  %v1821 = getelementptr float, ptr %v97, i64 %v1820
  %v1822 = load <1 x float>, ptr %v1821, align 4
  %v1823 = shufflevector <1 x float> %v1822, <1 x float> %v1822, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v1823, ptr %cell1816
  br label %block1819
block1819:
  %v1824 = load <16 x float>, ptr %cell1816
  %v1825 = add <16 x i64> %v1771, splat (i64 5)
  store <16 x float> zeroinitializer, ptr %cell1826
  %v1827 = extractelement <16 x i1> %v1770, i64 0
  br i1 %v1827, label %block1828, label %block1829
block1828:
  %v1830 = extractelement <16 x i64> %v1825, i64 0
  %v1831 = getelementptr float, ptr %v97, i64 %v1830
  %v1832 = load <1 x float>, ptr %v1831, align 4
  %v1833 = shufflevector <1 x float> %v1832, <1 x float> %v1832, <16 x i32> <i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0, i32 0>
  store <16 x float> %v1833, ptr %cell1826
  br label %block1829
block1829:
  %v1834 = load <16 x float>, ptr %cell1826
  %v1835 = add <16 x i64> %v1500, %v1682
  %v1836 = sub <16 x i64> %v1835, splat (i64 3)
  %v1837 = add <16 x i64> %v1836, splat (i64 1)
  %v1838 = add <16 x i64> %v1502, %v1767
  %v1839 = sub <16 x i64> %v1838, splat (i64 3)
  %v1840 = add <16 x i64> %v1839, splat (i64 1)
  %v1841 = mul <16 x i64> %v1840, %v1237
  %v1842 = add <16 x i64> %v1841, %v1837
  %v1843 = icmp eq <16 x i64> %v1243, splat (i64 0)
  %v1844 = extractelement <16 x i1> %v1843, i64 0
  br i1 %v1844, label %block1845, label %block1846
block1845:
  store <16 x i64> splat (i64 0), ptr %cell1847
  br label %block1846
block1846:
  %v1848 = xor <16 x i1> %v1843, splat (i1 1)
  %v1849 = extractelement <16 x i1> %v1848, i64 0
  br i1 %v1849, label %block1850, label %block1851
block1850:
  %v1852 = icmp eq <16 x i64> %v1243, splat (i64 -1)
  %v1853 = or <16 x i1> %v1843, %v1852
  %v1854 = mul <16 x i64> %v1842, %v1243
  %v1855 = select <16 x i1> %v1853, <16 x i64> splat (i64 3), <16 x i64> splat (i64 0)
  %v1856 = select <16 x i1> %v1853, <16 x i64> %v1854, <16 x i64> splat (i64 0)
  %v1857 = icmp eq <16 x i64> %v1855, splat (i64 0)
  %v1858 = extractelement <16 x i1> %v1857, i64 0
  br i1 %v1858, label %block1859, label %block1860
block1859:
  %v1861 = add <16 x i64> %v1243, splat (i64 1)
  %v1862 = icmp ule <16 x i64> %v1861, splat (i64 1)
  %v1863 = select <16 x i1> %v1862, <16 x i64> splat (i64 1), <16 x i64> %v1243
  %v1864 = extractelement <16 x i64> %v1842, i64 0
  %v1865 = extractelement <16 x i64> %v1863, i64 0
  %v1866 = sdiv i64 %v1864, %v1865
  %v1867 = insertelement <16 x i64> poison, i64 %v1866, i32 0
  %v1868 = shufflevector <16 x i64> %v1867, <16 x i64> poison, <16 x i32> zeroinitializer
  %v1869 = mul <16 x i64> %v1868, %v1243
  %v1870 = icmp ne <16 x i64> %v1869, %v1842
  %v1871 = icmp slt <16 x i64> %v1842, splat (i64 0)
  %v1872 = icmp slt <16 x i64> %v1243, splat (i64 0)
  %v1873 = zext <16 x i1> %v1871 to <16 x i64>
  %v1874 = freeze <16 x i64> %v1873
  %v1875 = zext <16 x i1> %v1872 to <16 x i64>
  %v1876 = freeze <16 x i64> %v1875
  %v1877 = icmp ne <16 x i64> %v1874, %v1876
  %v1878 = and <16 x i1> %v1870, %v1877
  %v1879 = zext <16 x i1> %v1878 to <16 x i64>
  %v1880 = freeze <16 x i64> %v1879
  %v1881 = sub <16 x i64> %v1868, %v1880
  store <16 x i64> %v1881, ptr %cell1882
  br label %block1860
block1860:
  %v1883 = xor <16 x i1> %v1857, splat (i1 1)
  %v1884 = extractelement <16 x i1> %v1883, i64 0
  br i1 %v1884, label %block1885, label %block1886
block1885:
  store <16 x i64> %v1856, ptr %cell1882
  br label %block1886
block1886:
  %v1887 = load <16 x i64>, ptr %cell1882
  %v1888 = mul <16 x i64> %v1887, %v1243
  %v1889 = sub <16 x i64> %v1842, %v1888
  store <16 x i64> %v1889, ptr %cell1847
  br label %block1851
block1851:
  %v1890 = load <16 x i64>, ptr %cell1847
  store <16 x i64> splat (i64 0), ptr %cell1891
  store <16 x i64> splat (i64 -5), ptr %cell1892
  %v1894 = load <16 x float>, ptr %cell1893
  %v1895 = select <16 x i1> %v1231, <16 x float> splat (float 0x0000000000000000), <16 x float> %v1894
  store <16 x float> %v1895, ptr %cell1893
  %v1897 = load <16 x float>, ptr %cell1896
  %v1898 = select <16 x i1> %v1231, <16 x float> splat (float 0x0000000000000000), <16 x float> %v1897
  store <16 x float> %v1898, ptr %cell1896
  %v1900 = load <16 x float>, ptr %cell1899
  %v1901 = select <16 x i1> %v1231, <16 x float> splat (float 0x0000000000000000), <16 x float> %v1900
  store <16 x float> %v1901, ptr %cell1899
  %v1903 = load <16 x float>, ptr %cell1902
  %v1904 = select <16 x i1> %v1231, <16 x float> splat (float 0x0000000000000000), <16 x float> %v1903
  store <16 x float> %v1904, ptr %cell1902
  %v1906 = load <16 x float>, ptr %cell1905
  %v1907 = select <16 x i1> %v1231, <16 x float> splat (float 0x0000000000000000), <16 x float> %v1906
  store <16 x float> %v1907, ptr %cell1905
  store <16 x i64> %v1890, ptr %cell1908
  store <16 x i1> %v1231, ptr %cell1909
  br label %block1910
block1910:
  %v1913 = load <16 x i64>, ptr %cell1891
  %v1914 = load <16 x i64>, ptr %cell1892
  %v1915 = load <16 x float>, ptr %cell1893
  %v1916 = load <16 x float>, ptr %cell1896
  %v1917 = load <16 x float>, ptr %cell1899
  %v1918 = load <16 x float>, ptr %cell1902
  %v1919 = load <16 x float>, ptr %cell1905
  %v1920 = load <16 x i64>, ptr %cell1908
  %v1921 = icmp eq <16 x i64> %v1913, splat (i64 0)
  %v1922 = icmp slt <16 x i64> %v1914, splat (i64 32)
  %v1923 = select <16 x i1> %v1921, <16 x i1> %v1922, <16 x i1> splat (i1 0)
  %v1924 = extractelement <16 x i1> %v1923, i64 0
  br i1 %v1924, label %block1911, label %block1912
block1911:
  %v1925 = add <16 x i64> %v1914, splat (i64 1)
  %v1926 = add <16 x i64> %v1920, %v1266
  %v1927 = add <16 x i64> %v1926, splat (i64 1)
  %v1928 = add <16 x i64> %v1926, splat (i64 2)
  %v1929 = add <16 x i64> %v1926, splat (i64 3)
  %v1930 = add <16 x i64> %v1926, splat (i64 4)
  %v1931 = add <16 x i64> %v1926, splat (i64 5)
  %v1932 = add <16 x i64> %v1920, splat (i64 32)
  %v1933 = add <16 x i64> %v1932, splat (i64 6)
  %v1934 = icmp sle <16 x i64> %v1933, %v1243
  %v1935 = extractelement <16 x i1> %v1934, i64 0
  br i1 %v1935, label %block1936, label %block1937
block1936:
  %v1938 = icmp ult <16 x i64> %v1378, %v1239
  %v1939 = icmp ult <16 x i64> %v1926, %v1241
  %v1940 = mul <16 x i64> %v1378, %v1241
  %v1941 = add <16 x i64> %v1940, %v1926
  %v1942 = and <16 x i1> %v1938, %v1939
  %v1943 = xor <16 x i1> %v1942, splat (i1 1)
  %v1944 = and <16 x i1> %v1231, %v1943
  %v1945 = bitcast <16 x i1> %v1944 to i16
  %v1946 = icmp ne i16 %v1945, 0
  br i1 %v1946, label %block1947, label %block1948
block1947:
  store i64 4, ptr %v69
  br label %block1948
block1948:
  %v1949 = extractelement <16 x i64> %v1941, i64 0
  %v1950 = and <16 x i1> %v1231, %v1942
  %v1951 = getelementptr i8, ptr %v79, i64 %v1949
  %v1952 = call <16 x i8> @llvm.masked.load.v16i8.p0(ptr %v1951, i32 1, <16 x i1> %v1950, <16 x i8> zeroinitializer)
  %v1953 = zext <16 x i8> %v1952 to <16 x i64>
  %v1954 = icmp ult <16 x i64> %v1926, %v1243
  %v1955 = xor <16 x i1> %v1954, splat (i1 1)
  %v1956 = and <16 x i1> %v1231, %v1955
  %v1957 = bitcast <16 x i1> %v1956 to i16
  %v1958 = icmp ne i16 %v1957, 0
  br i1 %v1958, label %block1959, label %block1960
block1959:
  store i64 5, ptr %v69
  br label %block1960
block1960:
  %v1961 = extractelement <16 x i64> %v1926, i64 0
  %v1962 = and <16 x i1> %v1231, %v1954
  %v1963 = getelementptr float, ptr %v85, i64 %v1961
  %v1964 = call <16 x float> @llvm.masked.load.v16f32.p0(ptr %v1963, i32 4, <16 x i1> %v1962, <16 x float> zeroinitializer)
  %v1965 = sitofp <16 x i64> %v1953 to <16 x float>
  %v1966 = freeze <16 x float> %v1965
  %v1967 = fmul <16 x float> %v1966, %v1964
  %v1968 = fmul <16 x float> %v1967, %v1699
  %v1969 = icmp ult <16 x i64> %v1927, %v1241
  %v1970 = add <16 x i64> %v1940, %v1927
  %v1971 = and <16 x i1> %v1938, %v1969
  %v1972 = xor <16 x i1> %v1971, splat (i1 1)
  %v1973 = and <16 x i1> %v1231, %v1972
  %v1974 = bitcast <16 x i1> %v1973 to i16
  %v1975 = icmp ne i16 %v1974, 0
  br i1 %v1975, label %block1976, label %block1977
block1976:
  store i64 4, ptr %v69
  br label %block1977
block1977:
  %v1978 = extractelement <16 x i64> %v1970, i64 0
  %v1979 = and <16 x i1> %v1231, %v1971
  %v1980 = getelementptr i8, ptr %v79, i64 %v1978
  %v1981 = call <16 x i8> @llvm.masked.load.v16i8.p0(ptr %v1980, i32 1, <16 x i1> %v1979, <16 x i8> zeroinitializer)
  %v1982 = zext <16 x i8> %v1981 to <16 x i64>
  %v1983 = icmp ult <16 x i64> %v1927, %v1243
  %v1984 = xor <16 x i1> %v1983, splat (i1 1)
  %v1985 = and <16 x i1> %v1231, %v1984
  %v1986 = bitcast <16 x i1> %v1985 to i16
  %v1987 = icmp ne i16 %v1986, 0
  br i1 %v1987, label %block1988, label %block1989
block1988:
  store i64 5, ptr %v69
  br label %block1989
block1989:
  %v1990 = extractelement <16 x i64> %v1927, i64 0
  %v1991 = and <16 x i1> %v1231, %v1983
  %v1992 = getelementptr float, ptr %v85, i64 %v1990
  %v1993 = call <16 x float> @llvm.masked.load.v16f32.p0(ptr %v1992, i32 4, <16 x i1> %v1991, <16 x float> zeroinitializer)
  %v1994 = sitofp <16 x i64> %v1982 to <16 x float>
  %v1995 = freeze <16 x float> %v1994
  %v1996 = fmul <16 x float> %v1995, %v1993
  %v1997 = icmp ult <16 x i64> %v1928, %v1241
  %v1998 = add <16 x i64> %v1940, %v1928
  %v1999 = and <16 x i1> %v1938, %v1997
  %v2000 = xor <16 x i1> %v1999, splat (i1 1)
  %v2001 = and <16 x i1> %v1231, %v2000
  %v2002 = bitcast <16 x i1> %v2001 to i16
  %v2003 = icmp ne i16 %v2002, 0
  br i1 %v2003, label %block2004, label %block2005
block2004:
  store i64 4, ptr %v69
  br label %block2005
block2005:
  %v2006 = extractelement <16 x i64> %v1998, i64 0
  %v2007 = and <16 x i1> %v1231, %v1999
  %v2008 = getelementptr i8, ptr %v79, i64 %v2006
  %v2009 = call <16 x i8> @llvm.masked.load.v16i8.p0(ptr %v2008, i32 1, <16 x i1> %v2007, <16 x i8> zeroinitializer)
  %v2010 = zext <16 x i8> %v2009 to <16 x i64>
  %v2011 = icmp ult <16 x i64> %v1928, %v1243
  %v2012 = xor <16 x i1> %v2011, splat (i1 1)
  %v2013 = and <16 x i1> %v1231, %v2012
  %v2014 = bitcast <16 x i1> %v2013 to i16
  %v2015 = icmp ne i16 %v2014, 0
  br i1 %v2015, label %block2016, label %block2017
block2016:
  store i64 5, ptr %v69
  br label %block2017
block2017:
  %v2018 = extractelement <16 x i64> %v1928, i64 0
  %v2019 = and <16 x i1> %v1231, %v2011
  %v2020 = getelementptr float, ptr %v85, i64 %v2018
  %v2021 = call <16 x float> @llvm.masked.load.v16f32.p0(ptr %v2020, i32 4, <16 x i1> %v2019, <16 x float> zeroinitializer)
  %v2022 = sitofp <16 x i64> %v2010 to <16 x float>
  %v2023 = freeze <16 x float> %v2022
  %v2024 = fmul <16 x float> %v2023, %v2021
  %v2025 = icmp ult <16 x i64> %v1929, %v1241
  %v2026 = add <16 x i64> %v1940, %v1929
  %v2027 = and <16 x i1> %v1938, %v2025
  %v2028 = xor <16 x i1> %v2027, splat (i1 1)
  %v2029 = and <16 x i1> %v1231, %v2028
  %v2030 = bitcast <16 x i1> %v2029 to i16
  %v2031 = icmp ne i16 %v2030, 0
  br i1 %v2031, label %block2032, label %block2033
block2032:
  store i64 4, ptr %v69
  br label %block2033
block2033:
  %v2034 = extractelement <16 x i64> %v2026, i64 0
  %v2035 = and <16 x i1> %v1231, %v2027
  %v2036 = getelementptr i8, ptr %v79, i64 %v2034
  %v2037 = call <16 x i8> @llvm.masked.load.v16i8.p0(ptr %v2036, i32 1, <16 x i1> %v2035, <16 x i8> zeroinitializer)
  %v2038 = zext <16 x i8> %v2037 to <16 x i64>
  %v2039 = icmp ult <16 x i64> %v1929, %v1243
  %v2040 = xor <16 x i1> %v2039, splat (i1 1)
  %v2041 = and <16 x i1> %v1231, %v2040
  %v2042 = bitcast <16 x i1> %v2041 to i16
  %v2043 = icmp ne i16 %v2042, 0
  br i1 %v2043, label %block2044, label %block2045
block2044:
  store i64 5, ptr %v69
  br label %block2045
block2045:
  %v2046 = extractelement <16 x i64> %v1929, i64 0
  %v2047 = and <16 x i1> %v1231, %v2039
  %v2048 = getelementptr float, ptr %v85, i64 %v2046
  %v2049 = call <16 x float> @llvm.masked.load.v16f32.p0(ptr %v2048, i32 4, <16 x i1> %v2047, <16 x float> zeroinitializer)
  %v2050 = sitofp <16 x i64> %v2038 to <16 x float>
  %v2051 = freeze <16 x float> %v2050
  %v2052 = fmul <16 x float> %v2051, %v2049
  %v2053 = icmp ult <16 x i64> %v1930, %v1241
  %v2054 = add <16 x i64> %v1940, %v1930
  %v2055 = and <16 x i1> %v1938, %v2053
  %v2056 = xor <16 x i1> %v2055, splat (i1 1)
  %v2057 = and <16 x i1> %v1231, %v2056
  %v2058 = bitcast <16 x i1> %v2057 to i16
  %v2059 = icmp ne i16 %v2058, 0
  br i1 %v2059, label %block2060, label %block2061
block2060:
  store i64 4, ptr %v69
  br label %block2061
block2061:
  %v2062 = extractelement <16 x i64> %v2054, i64 0
  %v2063 = and <16 x i1> %v1231, %v2055
  %v2064 = getelementptr i8, ptr %v79, i64 %v2062
  %v2065 = call <16 x i8> @llvm.masked.load.v16i8.p0(ptr %v2064, i32 1, <16 x i1> %v2063, <16 x i8> zeroinitializer)
  %v2066 = zext <16 x i8> %v2065 to <16 x i64>
  %v2067 = icmp ult <16 x i64> %v1930, %v1243
  %v2068 = xor <16 x i1> %v2067, splat (i1 1)
  %v2069 = and <16 x i1> %v1231, %v2068
  %v2070 = bitcast <16 x i1> %v2069 to i16
  %v2071 = icmp ne i16 %v2070, 0
  br i1 %v2071, label %block2072, label %block2073
block2072:
  store i64 5, ptr %v69
  br label %block2073
block2073:
  %v2074 = extractelement <16 x i64> %v1930, i64 0
  %v2075 = and <16 x i1> %v1231, %v2067
  %v2076 = getelementptr float, ptr %v85, i64 %v2074
  %v2077 = call <16 x float> @llvm.masked.load.v16f32.p0(ptr %v2076, i32 4, <16 x i1> %v2075, <16 x float> zeroinitializer)
  %v2078 = sitofp <16 x i64> %v2066 to <16 x float>
  %v2079 = freeze <16 x float> %v2078
  %v2080 = fmul <16 x float> %v2079, %v2077
  %v2081 = icmp ult <16 x i64> %v1931, %v1241
  %v2082 = add <16 x i64> %v1940, %v1931
  %v2083 = and <16 x i1> %v1938, %v2081
  %v2084 = xor <16 x i1> %v2083, splat (i1 1)
  %v2085 = and <16 x i1> %v1231, %v2084
  %v2086 = bitcast <16 x i1> %v2085 to i16
  %v2087 = icmp ne i16 %v2086, 0
  br i1 %v2087, label %block2088, label %block2089
block2088:
  store i64 4, ptr %v69
  br label %block2089
block2089:
  %v2090 = extractelement <16 x i64> %v2082, i64 0
  %v2091 = and <16 x i1> %v1231, %v2083
  %v2092 = getelementptr i8, ptr %v79, i64 %v2090
  %v2093 = call <16 x i8> @llvm.masked.load.v16i8.p0(ptr %v2092, i32 1, <16 x i1> %v2091, <16 x i8> zeroinitializer)
  %v2094 = zext <16 x i8> %v2093 to <16 x i64>
  %v2095 = icmp ult <16 x i64> %v1931, %v1243
  %v2096 = xor <16 x i1> %v2095, splat (i1 1)
  %v2097 = and <16 x i1> %v1231, %v2096
  %v2098 = bitcast <16 x i1> %v2097 to i16
  %v2099 = icmp ne i16 %v2098, 0
  br i1 %v2099, label %block2100, label %block2101
block2100:
  store i64 5, ptr %v69
  br label %block2101
block2101:
  %v2102 = extractelement <16 x i64> %v1931, i64 0
  %v2103 = and <16 x i1> %v1231, %v2095
  %v2104 = getelementptr float, ptr %v85, i64 %v2102
  %v2105 = call <16 x float> @llvm.masked.load.v16f32.p0(ptr %v2104, i32 4, <16 x i1> %v2103, <16 x float> zeroinitializer)
  %v2106 = sitofp <16 x i64> %v2094 to <16 x float>
  %v2107 = freeze <16 x float> %v2106
  %v2108 = fmul <16 x float> %v2107, %v2105
  %v2109 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v1996, <16 x float> %v1709, <16 x float> %v1968)
  %v2110 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v2024, <16 x float> %v1719, <16 x float> %v2109)
  %v2111 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v2052, <16 x float> %v1729, <16 x float> %v2110)
  %v2112 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v2080, <16 x float> %v1739, <16 x float> %v2111)
  %v2113 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v2108, <16 x float> %v1749, <16 x float> %v2112)
  %v2115 = load <16 x float>, ptr %cell2114
  %v2116 = select <16 x i1> %v1231, <16 x float> %v2113, <16 x float> %v2115
  store <16 x float> %v2116, ptr %cell2114
  br label %block1937
block1937:
  %v2117 = xor <16 x i1> %v1934, splat (i1 1)
  %v2118 = extractelement <16 x i1> %v2117, i64 0
  br i1 %v2118, label %block2119, label %block2120
block2119:
  %v2121 = icmp sge <16 x i64> %v1926, %v1243
  %v2122 = sub <16 x i64> %v1926, %v1243
  %v2123 = select <16 x i1> %v2121, <16 x i64> %v2122, <16 x i64> %v1926
  %v2124 = icmp sge <16 x i64> %v1927, %v1243
  %v2125 = sub <16 x i64> %v1927, %v1243
  %v2126 = select <16 x i1> %v2124, <16 x i64> %v2125, <16 x i64> %v1927
  %v2127 = icmp sge <16 x i64> %v1928, %v1243
  %v2128 = sub <16 x i64> %v1928, %v1243
  %v2129 = select <16 x i1> %v2127, <16 x i64> %v2128, <16 x i64> %v1928
  %v2130 = icmp sge <16 x i64> %v1929, %v1243
  %v2131 = sub <16 x i64> %v1929, %v1243
  %v2132 = select <16 x i1> %v2130, <16 x i64> %v2131, <16 x i64> %v1929
  %v2133 = icmp sge <16 x i64> %v1930, %v1243
  %v2134 = sub <16 x i64> %v1930, %v1243
  %v2135 = select <16 x i1> %v2133, <16 x i64> %v2134, <16 x i64> %v1930
  %v2136 = icmp sge <16 x i64> %v1931, %v1243
  %v2137 = sub <16 x i64> %v1931, %v1243
  %v2138 = select <16 x i1> %v2136, <16 x i64> %v2137, <16 x i64> %v1931
  %v2139 = icmp ult <16 x i64> %v1378, %v1239
  %v2140 = icmp ult <16 x i64> %v2123, %v1241
  %v2141 = mul <16 x i64> %v1378, %v1241
  %v2142 = add <16 x i64> %v2141, %v2123
  %v2143 = and <16 x i1> %v2139, %v2140
  %v2144 = xor <16 x i1> %v2143, splat (i1 1)
  %v2145 = and <16 x i1> %v1231, %v2144
  %v2146 = bitcast <16 x i1> %v2145 to i16
  %v2147 = icmp ne i16 %v2146, 0
  br i1 %v2147, label %block2148, label %block2149
block2148:
  store i64 4, ptr %v69
  br label %block2149
block2149:
  %v2150 = and <16 x i1> %v1231, %v2143
  %v2151 = getelementptr i8, ptr %v79, <16 x i64> %v2142
  %v2152 = call <16 x i8> @llvm.masked.gather.v16i8.v16p0(<16 x ptr> %v2151, i32 1, <16 x i1> %v2150, <16 x i8> zeroinitializer)
  %v2153 = zext <16 x i8> %v2152 to <16 x i64>
  %v2154 = icmp ult <16 x i64> %v2123, %v1243
  %v2155 = xor <16 x i1> %v2154, splat (i1 1)
  %v2156 = and <16 x i1> %v1231, %v2155
  %v2157 = bitcast <16 x i1> %v2156 to i16
  %v2158 = icmp ne i16 %v2157, 0
  br i1 %v2158, label %block2159, label %block2160
block2159:
  store i64 5, ptr %v69
  br label %block2160
block2160:
  %v2161 = and <16 x i1> %v1231, %v2154
  %v2162 = getelementptr float, ptr %v85, <16 x i64> %v2123
  %v2163 = call <16 x float> @llvm.masked.gather.v16f32.v16p0(<16 x ptr> %v2162, i32 4, <16 x i1> %v2161, <16 x float> zeroinitializer)
  %v2164 = sitofp <16 x i64> %v2153 to <16 x float>
  %v2165 = freeze <16 x float> %v2164
  %v2166 = fmul <16 x float> %v2165, %v2163
  %v2167 = fmul <16 x float> %v2166, %v1699
  %v2168 = icmp ult <16 x i64> %v2126, %v1241
  %v2169 = add <16 x i64> %v2141, %v2126
  %v2170 = and <16 x i1> %v2139, %v2168
  %v2171 = xor <16 x i1> %v2170, splat (i1 1)
  %v2172 = and <16 x i1> %v1231, %v2171
  %v2173 = bitcast <16 x i1> %v2172 to i16
  %v2174 = icmp ne i16 %v2173, 0
  br i1 %v2174, label %block2175, label %block2176
block2175:
  store i64 4, ptr %v69
  br label %block2176
block2176:
  %v2177 = and <16 x i1> %v1231, %v2170
  %v2178 = getelementptr i8, ptr %v79, <16 x i64> %v2169
  %v2179 = call <16 x i8> @llvm.masked.gather.v16i8.v16p0(<16 x ptr> %v2178, i32 1, <16 x i1> %v2177, <16 x i8> zeroinitializer)
  %v2180 = zext <16 x i8> %v2179 to <16 x i64>
  %v2181 = icmp ult <16 x i64> %v2126, %v1243
  %v2182 = xor <16 x i1> %v2181, splat (i1 1)
  %v2183 = and <16 x i1> %v1231, %v2182
  %v2184 = bitcast <16 x i1> %v2183 to i16
  %v2185 = icmp ne i16 %v2184, 0
  br i1 %v2185, label %block2186, label %block2187
block2186:
  store i64 5, ptr %v69
  br label %block2187
block2187:
  %v2188 = and <16 x i1> %v1231, %v2181
  %v2189 = getelementptr float, ptr %v85, <16 x i64> %v2126
  %v2190 = call <16 x float> @llvm.masked.gather.v16f32.v16p0(<16 x ptr> %v2189, i32 4, <16 x i1> %v2188, <16 x float> zeroinitializer)
  %v2191 = sitofp <16 x i64> %v2180 to <16 x float>
  %v2192 = freeze <16 x float> %v2191
  %v2193 = fmul <16 x float> %v2192, %v2190
  %v2194 = icmp ult <16 x i64> %v2129, %v1241
  %v2195 = add <16 x i64> %v2141, %v2129
  %v2196 = and <16 x i1> %v2139, %v2194
  %v2197 = xor <16 x i1> %v2196, splat (i1 1)
  %v2198 = and <16 x i1> %v1231, %v2197
  %v2199 = bitcast <16 x i1> %v2198 to i16
  %v2200 = icmp ne i16 %v2199, 0
  br i1 %v2200, label %block2201, label %block2202
block2201:
  store i64 4, ptr %v69
  br label %block2202
block2202:
  %v2203 = and <16 x i1> %v1231, %v2196
  %v2204 = getelementptr i8, ptr %v79, <16 x i64> %v2195
  %v2205 = call <16 x i8> @llvm.masked.gather.v16i8.v16p0(<16 x ptr> %v2204, i32 1, <16 x i1> %v2203, <16 x i8> zeroinitializer)
  %v2206 = zext <16 x i8> %v2205 to <16 x i64>
  %v2207 = icmp ult <16 x i64> %v2129, %v1243
  %v2208 = xor <16 x i1> %v2207, splat (i1 1)
  %v2209 = and <16 x i1> %v1231, %v2208
  %v2210 = bitcast <16 x i1> %v2209 to i16
  %v2211 = icmp ne i16 %v2210, 0
  br i1 %v2211, label %block2212, label %block2213
block2212:
  store i64 5, ptr %v69
  br label %block2213
block2213:
  %v2214 = and <16 x i1> %v1231, %v2207
  %v2215 = getelementptr float, ptr %v85, <16 x i64> %v2129
  %v2216 = call <16 x float> @llvm.masked.gather.v16f32.v16p0(<16 x ptr> %v2215, i32 4, <16 x i1> %v2214, <16 x float> zeroinitializer)
  %v2217 = sitofp <16 x i64> %v2206 to <16 x float>
  %v2218 = freeze <16 x float> %v2217
  %v2219 = fmul <16 x float> %v2218, %v2216
  %v2220 = icmp ult <16 x i64> %v2132, %v1241
  %v2221 = add <16 x i64> %v2141, %v2132
  %v2222 = and <16 x i1> %v2139, %v2220
  %v2223 = xor <16 x i1> %v2222, splat (i1 1)
  %v2224 = and <16 x i1> %v1231, %v2223
  %v2225 = bitcast <16 x i1> %v2224 to i16
  %v2226 = icmp ne i16 %v2225, 0
  br i1 %v2226, label %block2227, label %block2228
block2227:
  store i64 4, ptr %v69
  br label %block2228
block2228:
  %v2229 = and <16 x i1> %v1231, %v2222
  %v2230 = getelementptr i8, ptr %v79, <16 x i64> %v2221
  %v2231 = call <16 x i8> @llvm.masked.gather.v16i8.v16p0(<16 x ptr> %v2230, i32 1, <16 x i1> %v2229, <16 x i8> zeroinitializer)
  %v2232 = zext <16 x i8> %v2231 to <16 x i64>
  %v2233 = icmp ult <16 x i64> %v2132, %v1243
  %v2234 = xor <16 x i1> %v2233, splat (i1 1)
  %v2235 = and <16 x i1> %v1231, %v2234
  %v2236 = bitcast <16 x i1> %v2235 to i16
  %v2237 = icmp ne i16 %v2236, 0
  br i1 %v2237, label %block2238, label %block2239
block2238:
  store i64 5, ptr %v69
  br label %block2239
block2239:
  %v2240 = and <16 x i1> %v1231, %v2233
  %v2241 = getelementptr float, ptr %v85, <16 x i64> %v2132
  %v2242 = call <16 x float> @llvm.masked.gather.v16f32.v16p0(<16 x ptr> %v2241, i32 4, <16 x i1> %v2240, <16 x float> zeroinitializer)
  %v2243 = sitofp <16 x i64> %v2232 to <16 x float>
  %v2244 = freeze <16 x float> %v2243
  %v2245 = fmul <16 x float> %v2244, %v2242
  %v2246 = icmp ult <16 x i64> %v2135, %v1241
  %v2247 = add <16 x i64> %v2141, %v2135
  %v2248 = and <16 x i1> %v2139, %v2246
  %v2249 = xor <16 x i1> %v2248, splat (i1 1)
  %v2250 = and <16 x i1> %v1231, %v2249
  %v2251 = bitcast <16 x i1> %v2250 to i16
  %v2252 = icmp ne i16 %v2251, 0
  br i1 %v2252, label %block2253, label %block2254
block2253:
  store i64 4, ptr %v69
  br label %block2254
block2254:
  %v2255 = and <16 x i1> %v1231, %v2248
  %v2256 = getelementptr i8, ptr %v79, <16 x i64> %v2247
  %v2257 = call <16 x i8> @llvm.masked.gather.v16i8.v16p0(<16 x ptr> %v2256, i32 1, <16 x i1> %v2255, <16 x i8> zeroinitializer)
  %v2258 = zext <16 x i8> %v2257 to <16 x i64>
  %v2259 = icmp ult <16 x i64> %v2135, %v1243
  %v2260 = xor <16 x i1> %v2259, splat (i1 1)
  %v2261 = and <16 x i1> %v1231, %v2260
  %v2262 = bitcast <16 x i1> %v2261 to i16
  %v2263 = icmp ne i16 %v2262, 0
  br i1 %v2263, label %block2264, label %block2265
block2264:
  store i64 5, ptr %v69
  br label %block2265
block2265:
  %v2266 = and <16 x i1> %v1231, %v2259
  %v2267 = getelementptr float, ptr %v85, <16 x i64> %v2135
  %v2268 = call <16 x float> @llvm.masked.gather.v16f32.v16p0(<16 x ptr> %v2267, i32 4, <16 x i1> %v2266, <16 x float> zeroinitializer)
  %v2269 = sitofp <16 x i64> %v2258 to <16 x float>
  %v2270 = freeze <16 x float> %v2269
  %v2271 = fmul <16 x float> %v2270, %v2268
  %v2272 = icmp ult <16 x i64> %v2138, %v1241
  %v2273 = add <16 x i64> %v2141, %v2138
  %v2274 = and <16 x i1> %v2139, %v2272
  %v2275 = xor <16 x i1> %v2274, splat (i1 1)
  %v2276 = and <16 x i1> %v1231, %v2275
  %v2277 = bitcast <16 x i1> %v2276 to i16
  %v2278 = icmp ne i16 %v2277, 0
  br i1 %v2278, label %block2279, label %block2280
block2279:
  store i64 4, ptr %v69
  br label %block2280
block2280:
  %v2281 = and <16 x i1> %v1231, %v2274
  %v2282 = getelementptr i8, ptr %v79, <16 x i64> %v2273
  %v2283 = call <16 x i8> @llvm.masked.gather.v16i8.v16p0(<16 x ptr> %v2282, i32 1, <16 x i1> %v2281, <16 x i8> zeroinitializer)
  %v2284 = zext <16 x i8> %v2283 to <16 x i64>
  %v2285 = icmp ult <16 x i64> %v2138, %v1243
  %v2286 = xor <16 x i1> %v2285, splat (i1 1)
  %v2287 = and <16 x i1> %v1231, %v2286
  %v2288 = bitcast <16 x i1> %v2287 to i16
  %v2289 = icmp ne i16 %v2288, 0
  br i1 %v2289, label %block2290, label %block2291
block2290:
  store i64 5, ptr %v69
  br label %block2291
block2291:
  %v2292 = and <16 x i1> %v1231, %v2285
  %v2293 = getelementptr float, ptr %v85, <16 x i64> %v2138
  %v2294 = call <16 x float> @llvm.masked.gather.v16f32.v16p0(<16 x ptr> %v2293, i32 4, <16 x i1> %v2292, <16 x float> zeroinitializer)
  %v2295 = sitofp <16 x i64> %v2284 to <16 x float>
  %v2296 = freeze <16 x float> %v2295
  %v2297 = fmul <16 x float> %v2296, %v2294
  %v2298 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v2193, <16 x float> %v1709, <16 x float> %v2167)
  %v2299 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v2219, <16 x float> %v1719, <16 x float> %v2298)
  %v2300 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v2245, <16 x float> %v1729, <16 x float> %v2299)
  %v2301 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v2271, <16 x float> %v1739, <16 x float> %v2300)
  %v2302 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v2297, <16 x float> %v1749, <16 x float> %v2301)
  %v2303 = load <16 x float>, ptr %cell2114
  %v2304 = select <16 x i1> %v1231, <16 x float> %v2302, <16 x float> %v2303
  store <16 x float> %v2304, ptr %cell2114
  br label %block2120
block2120:
  %v2305 = load <16 x float>, ptr %cell2114
  %v2306 = icmp sge <16 x i64> %v1914, splat (i64 0)
  %v2307 = add <16 x i64> %v1500, %v1266
  %v2308 = icmp sge <16 x i64> %v2307, %v1497
  %v2309 = select <16 x i1> %v2306, <16 x i1> %v2308, <16 x i1> %v2306
  %v2310 = and <16 x i1> %v1231, %v2309
  %v2311 = bitcast <16 x i1> %v2310 to i16
  %v2312 = icmp ne i16 %v2311, 0
  br i1 %v2312, label %block2313, label %block2314
block2313:
  %v2315 = fmul <16 x float> %v1784, %v1915
  %v2316 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v1794, <16 x float> %v1916, <16 x float> %v2315)
  %v2317 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v1804, <16 x float> %v1917, <16 x float> %v2316)
  %v2318 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v1814, <16 x float> %v1918, <16 x float> %v2317)
  %v2319 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v1824, <16 x float> %v1919, <16 x float> %v2318)
  %v2320 = call <16 x float> @llvm.fma.v16f32(<16 x float> %v1834, <16 x float> %v2305, <16 x float> %v2319)
  %v2321 = mul <16 x i64> %v1453, splat (i64 32)
  %v2322 = add <16 x i64> %v2321, %v1914
  %v2323 = add <16 x i64> %v1500, %v1266
  %v2324 = icmp ult <16 x i64> %v1378, %v1233
  %v2325 = icmp ult <16 x i64> %v2322, %v1235
  %v2326 = mul <16 x i64> %v1378, %v1235
  %v2327 = add <16 x i64> %v2326, %v2322
  %v2328 = icmp ult <16 x i64> %v2323, %v1237
  %v2329 = mul <16 x i64> %v2327, %v1237
  %v2330 = add <16 x i64> %v2329, %v2323
  %v2331 = and <16 x i1> %v2324, %v2325
  %v2332 = and <16 x i1> %v2331, %v2328
  %v2333 = xor <16 x i1> %v2332, splat (i1 1)
  %v2334 = and <16 x i1> %v2310, %v2333
  %v2335 = bitcast <16 x i1> %v2334 to i16
  %v2336 = icmp ne i16 %v2335, 0
  br i1 %v2336, label %block2337, label %block2338
block2337:
  store i64 6, ptr %v69
  br label %block2338
block2338:
  %v2339 = and <16 x i1> %v2310, %v2332
  %v2340 = bitcast <16 x i1> %v2339 to i16
  %v2341 = icmp ne i16 %v2340, 0
  br i1 %v2341, label %block2342, label %block2343
block2342:
  %v2344 = extractelement <16 x i64> %v2330, i64 0
  %v2345 = getelementptr float, ptr %v71, i64 %v2344
  call void @llvm.masked.store.v16f32.p0(<16 x float> %v2320, ptr %v2345, i32 4, <16 x i1> %v2339)
  br label %block2343
block2343:
  %v2346 = xor <16 x i1> %v2332, splat (i1 1)
  br label %block2314
block2314:
  %v2347 = xor <16 x i1> %v2309, splat (i1 1)
  %v2348 = add <16 x i64> %v1920, %v1237
  %v2349 = icmp sge <16 x i64> %v2348, %v1243
  %v2350 = sub <16 x i64> %v2348, %v1243
  %v2351 = select <16 x i1> %v2349, <16 x i64> %v2350, <16 x i64> %v2348
  store <16 x i64> splat (i64 0), ptr %cell1891
  store <16 x i64> %v1925, ptr %cell1892
  %v2352 = load <16 x float>, ptr %cell1893
  %v2353 = select <16 x i1> %v1231, <16 x float> %v1916, <16 x float> %v2352
  store <16 x float> %v2353, ptr %cell1893
  %v2354 = load <16 x float>, ptr %cell1896
  %v2355 = select <16 x i1> %v1231, <16 x float> %v1917, <16 x float> %v2354
  store <16 x float> %v2355, ptr %cell1896
  %v2356 = load <16 x float>, ptr %cell1899
  %v2357 = select <16 x i1> %v1231, <16 x float> %v1918, <16 x float> %v2356
  store <16 x float> %v2357, ptr %cell1899
  %v2358 = load <16 x float>, ptr %cell1902
  %v2359 = select <16 x i1> %v1231, <16 x float> %v1919, <16 x float> %v2358
  store <16 x float> %v2359, ptr %cell1902
  %v2360 = load <16 x float>, ptr %cell1905
  %v2361 = select <16 x i1> %v1231, <16 x float> %v2305, <16 x float> %v2360
  store <16 x float> %v2361, ptr %cell1905
  store <16 x i64> %v2351, ptr %cell1908
  br label %block1910
block1912:
  %v2362 = add i64 %v1221, 16
  store i64 %v2362, ptr %cell151
  br label %block1216
block1218:
  %v2363 = add i64 %v149, 1
  store i64 %v2363, ptr %cell143
  br label %block144
block146:
  br label %block142
block142:
  %v2364 = add i64 %v123, 1
  store i64 %v2364, ptr %cell117
  br label %block118
block120:
  ret void
}
declare i64 @llvm.smin.i64(i64, i64)
declare <16 x float> @llvm.fma.v16f32(<16 x float>, <16 x float>, <16 x float>)
declare <16 x float> @llvm.rint.v16f32(<16 x float>)
declare <16 x i8> @llvm.masked.load.v16i8.p0(ptr, i32, <16 x i1>, <16 x i8>)
declare <16 x float> @llvm.masked.load.v16f32.p0(ptr, i32, <16 x i1>, <16 x float>)
declare <16 x i8> @llvm.masked.gather.v16i8.v16p0(<16 x ptr>, i32, <16 x i1>, <16 x i8>)
declare <16 x float> @llvm.masked.gather.v16f32.v16p0(<16 x ptr>, i32, <16 x i1>, <16 x float>)
declare void @llvm.masked.store.v16f32.p0(<16 x float>, ptr, i32, <16 x i1>)
declare i64 @llvm.smax.i64(i64, i64)
